"""The options to search, and Optuna's choice of the next values to try."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from graphrec.errors import GraphrecError, suggest
from graphrec.experiments.study import Trial
from graphrec.options import ModelConfig, Space

RANDOM_TRIALS = 6  # Before the sampler has enough to learn from.
FAILED = -1.0  # Below any NDCG, so that the sampler learns to keep away.


def checked_space(space: Space, config: ModelConfig, fixed: Mapping[str, Any]) -> Space:
    """``space`` without the ``fixed`` options, and with values of the config's own types."""
    fields = type(config).model_fields.keys() - {"seed"}
    out: Space = {}
    for name, values in space.items():
        if name not in fields:
            raise GraphrecError(f"The model has no option {name} to search.{suggest(name, fields)}")
        if name in fixed:
            continue
        if isinstance(values, list) and values:
            out[name] = [_typed(config, name, value) for value in values]
        elif _is_range(values):
            out[name] = (_typed(config, name, values[0]), _typed(config, name, values[1]))
        else:
            raise GraphrecError(
                f"The space of {name} is {values!r}. Give a list of choices, or a tuple "
                "(low, high) with 0 < low < high."
            )
    if not out:
        raise GraphrecError(
            f"Nothing is left to search. Leave one of the space's options unset "
            f"(found: {', '.join(space) or 'none'})."
        )
    return out


def import_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise GraphrecError("tune needs Optuna: pip install 'graphrec[tune]'.") from None
    return optuna


def propose(space: Space, trials: Sequence[Trial], seed: int) -> dict[str, Any]:
    """The next values. They depend on the arguments alone, so a resumed search is unchanged."""
    optuna = import_optuna()
    distributions = {name: _distribution(values) for name, values in space.items()}
    sampler = optuna.samplers.TPESampler(
        seed=(seed * 1_000_003 + len(trials)) % 2**32,
        n_startup_trials=RANDOM_TRIALS,
        multivariate=True,
    )
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in trials:
            if (point := _point(space, trial.values)) is not None:
                score = FAILED if trial.score is None else trial.score
                study.add_trial(
                    optuna.create_trial(params=point, distributions=distributions, value=score)
                )
        point = study.ask(distributions).params
    finally:
        optuna.logging.set_verbosity(verbosity)
    return {
        name: values[point[name]] if isinstance(values, list) else point[name]
        for name, values in space.items()
    }


def _is_range(values: Any) -> bool:
    pair = isinstance(values, tuple) and len(values) == 2
    return (
        pair and all(isinstance(end, int | float) for end in values) and 0 < values[0] < values[1]
    )


def _typed(config: ModelConfig, name: str, value: Any) -> Any:
    """Refuses a value that no trial could take. One that suits only some combinations passes."""
    values = config.model_dump() | {name: value}
    try:
        return config.model_validate(values).model_dump(mode="json")[name]
    except ValidationError as error:
        if error.errors()[0]["loc"]:
            config.parse(values)
        return value


def _distribution(values: list[Any] | tuple[float, float]) -> Any:
    """Choices are searched by position, since Optuna takes only scalars."""
    kinds = import_optuna().distributions
    if isinstance(values, list):
        return kinds.CategoricalDistribution(range(len(values)))
    whole = all(isinstance(end, int) for end in values)
    return (kinds.IntDistribution if whole else kinds.FloatDistribution)(*values, log=True)


def _point(space: Space, tried: dict[str, Any]) -> dict[str, Any] | None:
    """A trial in Optuna's terms, or None for defaults that lie outside the space."""
    point = {}
    for name, values in space.items():
        value = tried[name]
        if isinstance(values, list) and value in values:
            point[name] = values.index(value)
        elif isinstance(values, tuple) and value is not None and values[0] <= value <= values[1]:
            point[name] = value
        else:
            return None
    return point
