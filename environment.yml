# conda env create -f environment.yml
# A CPU environment in which PyG's segment reductions run on torch-scatter.
name: graphrec
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pytorch>=2.8
  - pytorch_geometric>=2.7
  - pytorch_scatter=*=cpu*
  - scipy>=1.11
  - optuna>=4
  - pip
  - pip:
      - --editable .[test]
