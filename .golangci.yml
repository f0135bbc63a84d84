version: "2"

run:
  build-tags: [manual] # the program that writes the man page

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable: [depguard, errorlint, misspell, nilerr, unconvert, unparam]
  settings:
    depguard:
      # The layers of docs/architecture.md. A package imports from its own layer and
      # those before it. "lax" lets through whatever is not ours.
      rules:
        basics:
          list-mode: lax
          files: ["**/crypto/**", "**/harness/**", "**/internal/disk/**", "**/internal/inplace/**", "**/internal/message/**", "**/internal/proc/**", "!$test"]
          deny: [{pkg: github.com/envofs/envofs/, desc: it is in a higher layer}]
          allow:
            - github.com/envofs/envofs/crypto
            - github.com/envofs/envofs/harness
            - github.com/envofs/envofs/internal/disk
            - github.com/envofs/envofs/internal/inplace
            - github.com/envofs/envofs/internal/message
            - github.com/envofs/envofs/internal/proc
        formats:
          list-mode: lax
          files: ["**/fs/**", "**/pack/**", "**/internal/agent/**", "**/internal/mask/**", "**/internal/secret/shape/**", "!$test"]
          deny: [{pkg: github.com/envofs/envofs/, desc: it is in a higher layer}]
          allow:
            - github.com/envofs/envofs/crypto
            - github.com/envofs/envofs/harness
            - github.com/envofs/envofs/internal/disk
            - github.com/envofs/envofs/internal/inplace
            - github.com/envofs/envofs/internal/message
            - github.com/envofs/envofs/internal/proc
            - github.com/envofs/envofs/fs
            - github.com/envofs/envofs/pack
            - github.com/envofs/envofs/internal/agent
            - github.com/envofs/envofs/internal/mask
            - github.com/envofs/envofs/internal/secret/shape
        machine:
          list-mode: lax
          files: ["**/internal/editor/**", "**/internal/keys/**", "**/internal/login/**", "**/internal/mount/**", "**/internal/project/**", "**/internal/registry/**", "**/internal/source/**", "**/internal/workdir/**", "!$test"]
          deny: [{pkg: github.com/envofs/envofs/, desc: it is in a higher layer}]
          allow:
            - github.com/envofs/envofs/crypto
            - github.com/envofs/envofs/harness
            - github.com/envofs/envofs/internal/disk
            - github.com/envofs/envofs/internal/inplace
            - github.com/envofs/envofs/internal/message
            - github.com/envofs/envofs/internal/proc
            - github.com/envofs/envofs/fs
            - github.com/envofs/envofs/pack
            - github.com/envofs/envofs/internal/agent
            - github.com/envofs/envofs/internal/mask
            - github.com/envofs/envofs/internal/secret/shape
            - github.com/envofs/envofs/internal/editor
            - github.com/envofs/envofs/internal/keys
            - github.com/envofs/envofs/internal/login
            - github.com/envofs/envofs/internal/mount
            - github.com/envofs/envofs/internal/project
            - github.com/envofs/envofs/internal/registry
            - github.com/envofs/envofs/internal/source
            - github.com/envofs/envofs/internal/workdir
        content:
          list-mode: lax
          files: ["**/internal/bound/**", "**/internal/broker/**", "**/internal/doctor/**", "**/internal/secret/*.go", "**/internal/supervise/**", "**/internal/view/**", "!$test"]
          deny: [{pkg: github.com/envofs/envofs/, desc: it is in a higher layer}]
          allow:
            - github.com/envofs/envofs/crypto
            - github.com/envofs/envofs/harness
            - github.com/envofs/envofs/internal/disk
            - github.com/envofs/envofs/internal/inplace
            - github.com/envofs/envofs/internal/message
            - github.com/envofs/envofs/internal/proc
            - github.com/envofs/envofs/fs
            - github.com/envofs/envofs/pack
            - github.com/envofs/envofs/internal/agent
            - github.com/envofs/envofs/internal/mask
            - github.com/envofs/envofs/internal/secret/shape
            - github.com/envofs/envofs/internal/editor
            - github.com/envofs/envofs/internal/keys
            - github.com/envofs/envofs/internal/login
            - github.com/envofs/envofs/internal/mount
            - github.com/envofs/envofs/internal/project
            - github.com/envofs/envofs/internal/registry
            - github.com/envofs/envofs/internal/source
            - github.com/envofs/envofs/internal/workdir
            - github.com/envofs/envofs/internal/bound
            - github.com/envofs/envofs/internal/broker
            - github.com/envofs/envofs/internal/doctor
            - github.com/envofs/envofs/internal/secret
            - github.com/envofs/envofs/internal/supervise
            - github.com/envofs/envofs/internal/view
        workdir:
          files: ["**/internal/workdir/**", "**/fs/**", "!$test"]
          deny:
            - {pkg: github.com/envofs/envofs/pack, desc: it serves or links what it is given}
            - {pkg: github.com/envofs/envofs/internal/login, desc: it serves or links what it is given}
            - {pkg: github.com/envofs/envofs/internal/source, desc: it serves or links what it is given}
        released:
          files: ["!$test", "!**/integration/**", "!**/internal/testenv/**"]
          deny: [{pkg: github.com/envofs/envofs/internal/testenv, desc: it is for tests}]
    errcheck:
      exclude-functions:
        # These write to memory and cannot fail.
        - (*github.com/envofs/envofs/crypto.Secret).Write
        - (*github.com/envofs/envofs/crypto.Secret).WriteByte
        - (*github.com/envofs/envofs/crypto.Secret).WriteString
        - (github.com/envofs/envofs/internal/inplace.Writer).Write
        - (github.com/envofs/envofs/internal/inplace.Writer).WriteByte
        - (github.com/envofs/envofs/internal/inplace.Writer).WriteString
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
