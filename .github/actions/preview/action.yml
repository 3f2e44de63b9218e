name: previewer
description: Have a pull request's preview built, and wait for it. Checks out and runs none of its code.

inputs:
  server:
    description: The URL of the previewer server.
    required: true
  pull-request:
    description: The pull request's number. By default, it comes from the event.
  sha:
    description: The full SHA of its head. By default, it comes from the event.
  timeout-minutes:
    description: How long to wait for the preview.
    default: "60"

outputs:
  url:
    description: The preview's URL. Empty if the build was skipped.
    value: ${{ steps.preview.outputs.url }}
  name:
    description: The preview's name.
    value: ${{ steps.preview.outputs.name }}
  sha:
    description: The commit that is serving.
    value: ${{ steps.preview.outputs.sha }}
  skipped:
    description: Why there is no preview of this commit, such as a missing approval.
    value: ${{ steps.preview.outputs.skipped }}

runs:
  using: composite
  steps:
    - id: preview
      shell: bash
      run: python3 -I "$GITHUB_ACTION_PATH/preview.py"
      env:
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_PULL_REQUEST: ${{ inputs.pull-request }}
        INPUT_SHA: ${{ inputs.sha }}
        INPUT_TIMEOUT_MINUTES: ${{ inputs.timeout-minutes }}
