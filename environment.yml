# An environment in which PyG's segment reductions run on torch-scatter:
#   conda env create -f environment.yml
#   conda run -n graphrec pip install --no-build-isolation torch-scatter
# The second command compiles it against the torch that the first installed, in about six minutes.
name: graphrec
channels:
  - conda-forge
dependencies:
  - python=3.14
  - cxx-compiler
  - pip
  - pip:
      - --editable .[test]
