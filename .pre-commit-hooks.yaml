- id: secondchair-check
  name: secondchair check
  description: Find Claude API features that your retention terms do not cover.
  entry: secondchair check
  language: python
  files: &read '\.(pyw?|[cm]?[jt]s|[jt]sx|json[cl]?|ndjson|har|sse|ya?ml|ipynb)$'
  require_serial: true

- id: secondchair-fix
  name: secondchair check --fix
  description: The same, after adding allowed_callers to web tools that lack it.
  entry: secondchair check --fix
  language: python
  files: *read
  require_serial: true
