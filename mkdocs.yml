site_name: fanhub
site_dir: build/site
strict: true
use_directory_urls: false

theme:
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Start: index.md
  - installing.md
  - tutorial.md
  - Guides:
      - guides/choosing.md
      - guides/unknown-redis.md
      - guides/mqtt.md
      - guides/app.md
      - guides/access.md
      - guides/replies.md
      - guides/alerts.md
      - guides/testing.md
      - guides/service.md
  - Reading and writing:
      - python.md
      - records.md
      - inspect.md
      - streams.md
      - bookmarks.md
      - groups.md
      - queue.md
      - bus.md
  - Tables:
      - tables.md
      - questions.md
      - notebooks.md
      - archive.md
  - Serving:
      - server.md
      - fastapi.md
      - protocol.md
      - browser.md
  - Operating:
      - deployment.md
      - Redis: redis.md
      - guarantees.md
      - sizing.md
      - performance.md
  - Look-up:
      - api.md
      - reference.md
      - names.md
      - architecture.md
