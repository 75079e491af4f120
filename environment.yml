# conda env create -f environment.yml && conda activate gradschool && gradschool lab
name: gradschool
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu>=2.11
  - numba>=0.61
  - jupyterlab>=4.4
  - nbgrader>=0.9.5,<0.10
  - python-graphviz
  - pygraphviz
  - filelock
  - greenlet
  - jinja2
  - matplotlib-base
  - psutil
  - rich
  - setuptools
  - pip
  - pip:
      - -e .[course]
