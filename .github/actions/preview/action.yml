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
  copy:
    description: With `true`, give this job a scratch copy of the preview. With `fresh`, one with fresh seed data.
    default: "false"
  from:
    description: A named checkpoint that the copy begins from.
  end:
    description: The output `copy` of an earlier step. Ends that copy, and keeps it as a checkpoint if the job is failing.

outputs:
  url:
    description: The preview's URL, or its copy's. Empty if the build was skipped.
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
  copy:
    description: The copy's id, for the input `end`.
    value: ${{ steps.preview.outputs.copy }}
  token:
    description: The token that opens the copy, as the header X-Previewer-Token.
    value: ${{ steps.preview.outputs.token }}
  urls:
    description: The URL of each of the copy's processes, as a JSON object.
    value: ${{ steps.preview.outputs.urls }}
  checkpoint:
    description: After `end`, the link to the checkpoint that the failed job's copy became.
    value: ${{ steps.preview.outputs.checkpoint }}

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
        INPUT_COPY: ${{ inputs.copy }}
        INPUT_FROM: ${{ inputs.from }}
        INPUT_END: ${{ inputs.end }}
        JOB_STATUS: ${{ job.status }}
