channels:
  - conda-forge
dependencies:
  - nodejs=24
  - python=3.12
  - langgraph=1.1.3
  - mcp=1.28.1
  - mypy=1.20
  - ruff=0.16
  # What Chroma's server and HTTP client import. The suite adds chromadb itself.
  - bcrypt
  - jsonschema
  - numpy
  - opentelemetry-exporter-otlp-proto-grpc
  - opentelemetry-sdk
  - overrides
  - pybase64
  - pydantic-settings
  - tenacity
  - typer
  # Memory clients, from PyPI. None of them fetches a model without its extras.
  - pip
  - pip:
      - langchain-qdrant==1.1.0
      - mem0ai==2.2.1
      - qdrant-client==1.20.0
