# For platforms with no Pynini wheel. In a checkout: conda env create --file environment.yml
name: fstlm
channels: [conda-forge, nodefaults]
dependencies:
  - python>=3.11,<3.14
  - pynini>=2.1.7
  - pip
  - pip: [.]
