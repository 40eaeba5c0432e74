name: uroce
description: Gives a job the RDMA device uroce0, with no hardware or kernel module

inputs:
  options:
    description: Options of uroce-run for the later steps, such as --loss 1% --report
    default: ''
  every-step:
    description: With false, only commands that start with uroce-run get the device
    default: 'true'

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/github-action"'
      env:
        OPTIONS: ${{ inputs.options }}
        EVERY_STEP: ${{ inputs.every-step }}
