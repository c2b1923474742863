# Save as .github/workflows/quality.yaml. It needs the variable TRACEGRADE_URL, the secret
# TRACEGRADE_API_TOKEN (`tracegrade token create github --role ci`), and tracegrade in requirements.txt.
name: quality
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      SERVER: ${{ vars.TRACEGRADE_URL }}
      VERSION: ${{ github.sha }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt

      - name: Replay production's failures against this commit
        env:
          TRACEGRADE_API_TOKEN: ${{ secrets.TRACEGRADE_API_TOKEN }}
        run: >-
          tracegrade run regressions --server "$SERVER" --version "$VERSION"
          --command "python app.py" --trials 3 --junit reports/junit.xml --markdown reports/run.md

      - name: Show the run on the job's page
        if: ${{ !cancelled() && hashFiles('reports/run.md') != '' }}
        run: cat reports/run.md >> "$GITHUB_STEP_SUMMARY"

      # 1 is a refusal and 3 is missing evidence. Both fail the job.
      - name: Gate against the active release
        env:
          TRACEGRADE_API_TOKEN: ${{ secrets.TRACEGRADE_API_TOKEN }}
        run: tracegrade gate "$VERSION" --server "$SERVER" --min-pass-rate 0.95

      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: quality-reports
          path: reports
