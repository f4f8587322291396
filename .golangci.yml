version: "2"

linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocognit, intrange, misspell, nilnesserr, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    errcheck:
      exclude-functions: # a reason code is an error; tests look at what these calls did instead
        - (*github.com/zmqdr/zmqdr/test/stage.Caller).Put
        - (*github.com/zmqdr/zmqdr/test/stage.Caller).Commit
        - (*github.com/zmqdr/zmqdr/test/stage.Caller).BackOut
        - (*github.com/zmqdr/zmqdr/test/stage.Caller).Close
    gocognit:
      min-complexity: 30
    misspell:
      ignore-rules: [wih] # MQ's work information header
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
