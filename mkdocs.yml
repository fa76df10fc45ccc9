site_name: interp
site_description: Mechanistic interpretability for tool reliability in language models.

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            show_root_heading: true
            show_source: false
            heading_level: 3
            members_order: source

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Concepts: concepts.md
  - Guides:
      - guides/your-agent.md
      - guides/items.md
      - guides/logs.md
      - guides/evaluating.md
      - guides/servers.md
      - guides/judges.md
      - guides/ci.md
      - guides/exports.md
      - guides/training.md
      - guides/study.md
      - guides/models.md
      - guides/activations.md
      - guides/edits.md
      - guides/scale.md
  - Methods:
      - methods/benchmark.md
      - methods/verdicts.md
      - methods/local-judge.md
      - methods/statistics.md
      - methods/divergence.md
      - methods/probing.md
      - methods/patching.md
      - methods/circuits.md
      - methods/attribution-patching.md
      - methods/reasoning.md
      - methods/steering.md
      - methods/steering-hooks.md
      - methods/training.md
      - methods/training-experiment.md
      - methods/reference-models.md
  - Results:
      - results/index.md
      - results/training.md
      - results/reasoning.md
      - results/heads.md
      - results/judge.md
      - results/speed.md
      - results/threats-to-validity.md
  - Reference:
      - reference/public.md
      - reference/api.md
      - reference/cli.md
      - reference/formats.md
      - reference/model-support.md
  - Contributing: contributing.md
