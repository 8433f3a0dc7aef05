name: bench
description: Is this pull request faster or slower than its base?
inputs:
  mode:
    description: "`compare` in a pull_request workflow, `comment` in a workflow_run one, or only `install`"
    default: compare
  fail-if-slower:
    description: The loss, in percent, beyond which the job fails
    default: "3"
  base:
    description: The baseline. A pull request is checked out merged into its base, which is then the first parent
    default: HEAD^1
  args:
    description: More options of `bench compare`, quoted as for a shell; nothing in them is expanded
    default: --max-time 5m
  label:
    description: Names the artifact and the comment, where there are several comparisons
    default: bench
  from:
    description: The address of a folder with a release's files. By default, this action's own release, or else the latest
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FROM: ${{ inputs.from }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'
    - if: inputs.mode == 'compare'
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        FAIL_IF_SLOWER: ${{ inputs.fail-if-slower }}
        ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" compare'
    - if: always() && inputs.mode == 'compare'
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.label }}
        path: ${{ runner.temp }}/bench-result
    # A comparison that failed early has left none, and the comment then says so.
    - if: inputs.mode == 'comment'
      continue-on-error: true
      uses: actions/download-artifact@v8
      with:
        name: ${{ inputs.label }}
        path: ${{ runner.temp }}/bench-result
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ github.token }}
    - if: inputs.mode == 'comment'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
        LABEL: ${{ inputs.label }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" comment'
