site_name: hcga-envs
strict: true
theme:
  name: material
  font: false
  features: [content.code.copy]
nav:
  - index.md
  - tutorial.md
  - concepts.md
  - Environments:
      - environments.md
      - families.md
      - simulators.md
      - plugins.md
      - adapters.md
      - teams.md
  - Certificates:
      - certificates.md
      - certifying.md
      - policies.md
      - failures.md
      - logs.md
      - ci.md
      - training.md
      - bounds.md
  - Decisions:
      - baselines.md
      - choosing.md
      - real-system.md
      - monitoring.md
  - Mentors:
      - mentor.md
      - pessimist.md
  - Comparisons:
      - own-agent.md
      - studies.md
  - extending.md
  - performance.md
  - architecture.md
  - reference.md
markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., wrappers, agents]
          options:
            show_source: false
            heading_level: 3
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
