version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable: [errorlint, misspell, nilerr, unconvert, unparam]
  settings:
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
