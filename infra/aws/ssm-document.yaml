# All that a function can make the controller do. Terraform fills in the bucket, the topology
# files and the controller script; no pattern below lets a parameter out of its single quotes.
schemaVersion: "2.2"
description: Runs one verb of the fabricmap controller script on a fixed topology file.
parameters:
  Verb:
    type: String
    description: What the script does.
    allowedPattern: "^[a-z]{1,16}$"
  Path:
    type: String
    description: The topology file.
    allowedValues: ${paths}
  Words:
    type: String
    description: The verb's arguments.
    default: ""
    allowedPattern: "^[A-Za-z0-9_.:=+ -]*$"
  Name:
    type: String
    description: Names this call's objects in the bucket.
    allowedPattern: "^[0-9a-f]{32}$"
  Input:
    type: String
    description: Signed query for reading the script's input.
    default: ""
    allowedPattern: "^[A-Za-z0-9%&=_.~-]*$"
  InputSha256:
    type: String
    description: Checksum of that input.
    default: ""
    allowedPattern: "^([0-9a-f]{64})?$"
  Output:
    type: String
    description: Signed query for writing the script's output.
    allowedPattern: "^[A-Za-z0-9%&=_.~-]+$"
mainSteps:
  - name: fabricmap
    action: aws:runShellScript
    inputs:
      timeoutSeconds: "900"
      runCommand:
        - |
          set -euf
          export PATH="$PATH:/usr/local/bin:/opt/slurm/bin:/usr/local/slurm/bin"
          work=$(mktemp -d)
          trap 'rm -rf "$work"' EXIT
          transfer() { # SUFFIX QUERY OPTION FILE; the URL stays off the command line
            printf 'url = "%s"\n' '${bucket_url}/ssm/{{ Name }}'".$1?$2" |
              curl --config - --fail --silent --show-error --retry 3 --max-time 60 "$3" "$4"
          }
          : >"$work/in"
          if [ -n '{{ Input }}' ]; then
            transfer in '{{ Input }}' --output "$work/in"
            if [ "$(sha256sum <"$work/in")" != '{{ InputSha256 }}  -' ]; then
              echo "the input does not match its checksum" >&2
              exit 1
            fi
          fi
          printf %s '${script}' | base64 -d | gzip -d >"$work/fabricmap-slurm"
          words='{{ Words }}'
          status=0
          bash "$work/fabricmap-slurm" '{{ Verb }}' '{{ Path }}' $words <"$work/in" >"$work/out" || status=$?
          transfer out '{{ Output }}' --upload-file "$work/out"
          # The status is printed, not returned: the agent takes 194 as an order to reboot.
          echo "fabricmap $status $(sha256sum <"$work/out")"
