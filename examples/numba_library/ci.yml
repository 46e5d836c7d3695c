# A GitHub Actions workflow that runs a Numba CUDA library's tests on a machine with no GPU.
# Copy it to .github/workflows, and set the repository variable LANEWISE_URL to where you clone lanewise from.
name: tests
on: [push, pull_request]
jobs:
  kernels:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install pytest "git+$LANEWISE_URL"
        env:
          LANEWISE_URL: ${{ vars.LANEWISE_URL }}
      - run: pytest --lanewise
