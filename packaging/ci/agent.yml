# A GitHub Actions job for your own repository, which holds the pack in packs/ci.
name: agent
on: workflow_dispatch

permissions:
  contents: read

jobs:
  triage:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Install envofs and the agent
        env:
          RELEASE: ${{ vars.ENVOFS_RELEASE_URL }}
        run: |
          curl -fsSL "$RELEASE/install" -o "$RUNNER_TEMP/install"
          sudo sh "$RUNNER_TEMP/install" "$RELEASE"
          npm install -g @anthropic-ai/claude-code
      - name: Run the agent
        env:
          ENVO_KEY: ${{ secrets.ENVO_KEY }}
        run: envofs run packs/ci -- claude -p 'Triage the new issues'
