"""The options to search, and Optuna's choice of the next values to try."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from graphrec.errors import GraphrecError, suggest
from graphrec.options import ModelConfig, Space

RANDOM_TRIALS = 6  # Before the sampler has enough to learn from.
FAILED = -1.0  # Below any NDCG, so that the sampler learns to keep away.


class Trial(BaseModel):
    values: dict[str, Any]
    """Of the searched options."""
    score: float | None = None
    """Sampled NDCG@5 on the validation events, unless the trial failed."""
    best_epoch: int = 0
    seconds: float = 0.0
    error: str | None = None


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


def new_study(**options: Any) -> Any:
    """Optuna's ``create_study``, without its announcement."""
    optuna = import_optuna()
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        return optuna.create_study(direction="maximize", **options)
    finally:
        optuna.logging.set_verbosity(verbosity)


def as_optuna(space: Space, trial: Trial) -> Any:
    """A finished trial. Defaults outside the space count as failed, which the sampler skips."""
    optuna, record = import_optuna(), trial.model_dump()
    if (point := _point(space, trial.values)) is None:
        return optuna.create_trial(state=optuna.trial.TrialState.FAIL, user_attrs=record)
    score = FAILED if trial.score is None else trial.score
    return optuna.create_trial(
        params=point, distributions=_distributions(space), value=score, user_attrs=record
    )


def propose(space: Space, trials: Sequence[Any], seed: int) -> dict[str, Any]:
    """The values to try after Optuna's ``trials``.

    They depend on the arguments alone, so a resumed search is unchanged. They are asked of a copy
    in memory, so an interrupted trial leaves no trace.
    """
    sampler = import_optuna().samplers.TPESampler(
        seed=(seed * 1_000_003 + len(trials)) % 2**32,
        n_startup_trials=RANDOM_TRIALS,
        multivariate=True,
    )
    study = new_study(sampler=sampler)
    study.add_trials(trials)
    point = study.ask(_distributions(space)).params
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


def _distributions(space: Space) -> dict[str, Any]:
    return {name: _distribution(values) for name, values in space.items()}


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
