site_name: glmlite
site_description: "R's glm for Python: R's formulas, names, numbers and report."
strict: true
use_directory_urls: false # So that the built pages also open from the disk.

nav:
  - Home: index.md
  - getting-started.md
  - Tutorials:
      - tutorials/logistic-regression.ipynb
      - tutorials/r-analysis.ipynb
      - tutorials/cohort.ipynb
      - tutorials/rates-and-choices.ipynb
      - tutorials/repeated-measures.ipynb
      - tutorials/click-through-rates.ipynb
  - Fitting a GLM:
      - data.md
      - formulas.md
      - families.md
      - hard-fits.md
      - dask.md
  - After the fit:
      - inference.md
      - prediction.md
      - effects.md
      - checks.md
      - validation.md
      - classification.md
      - latent-utility.md
      - plots.md
      - tables.md
      - saving.md
  - Other models:
      - other-distributions.md
      - multinomial.md
      - ordinal.md
      - choice.md
      - dependent.md
      - mixed.md
      - mixed-after.md
      - smooths.md
      - shrinkage.md
      - proportions.md
  - With other tools:
      - from-r.md
      - differences.md
      - python-formulas.md
      - sklearn.md
  - Look-up:
      - reference.md
      - performance.md
      - file-format.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The system's fonts, so that a page loads nothing from elsewhere.
  features: [content.code.copy, navigation.footer, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Use the dark theme }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Use the light theme }

extra_css: [theme/site.css]
hooks: [docs/theme/hooks.py]
exclude_docs: |
  *.py
  __pycache__/

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      ignore: ["*.md"] # Else it hands the reference to pandoc, if that is installed, which takes minutes.
      execute: true
      allow_errors: false
      cache: false # Its cache would miss a change to glmlite.
      no_prompt: true
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/theme/docstrings.py]
            docstring_style: null
            heading_level: 3
            line_length: 100
            members: false
            separate_signature: true
            show_bases: false
            show_labels: false
            show_attribute_values: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
