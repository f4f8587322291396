version: "2"

linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocognit, intrange, misspell, nilnesserr, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    gocognit:
      min-complexity: 30
    misspell:
      ignore-rules: [wih] # MQ's work information header
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
