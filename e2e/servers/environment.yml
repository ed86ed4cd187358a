dependencies:
  - python=3.12
  - git
  - pip
  - pip:
      - mcp-server-git==2026.10.19
      - stripe==17.2.0
