package mq

// XACode is what an XA call returns. The values and their meanings are X/Open's. A recover returns
// a count instead.
type XACode int32

// The codes.
const (
	XAOK       XACode = 0
	XAReadOnly XACode = 3

	XAHeuristicMixed    XACode = 5
	XAHeuristicRollback XACode = 6
	XAHeuristicCommit   XACode = 7
	XAHeuristicHazard   XACode = 8

	XARolledBack      XACode = 100
	XARolledBackOther XACode = 104
	xaRolledBackLast  XACode = 107

	XAAsync       XACode = -2
	XAError       XACode = -3 // XAER_RMERR
	XANoBranch    XACode = -4 // XAER_NOTA, which tells a transaction manager to forget the branch
	XAInvalid     XACode = -5
	XAOutOfOrder  XACode = -6 // XAER_PROTO
	XAUnavailable XACode = -7 // XAER_RMFAIL, after which a transaction manager tries again
	XADuplicate   XACode = -8
	XAOutside     XACode = -9
)

// IsRollback reports whether the code says that the branch is, or can only be, rolled back.
func (c XACode) IsRollback() bool { return c >= XARolledBack && c <= xaRolledBackLast }

// IsHeuristic reports whether the code says that the branch was decided without its transaction manager.
func (c XACode) IsHeuristic() bool { return c >= XAHeuristicMixed && c <= XAHeuristicHazard }

// The flags of XA calls.
const (
	XAJoin      = 0x00200000
	XAEndScan   = 0x00800000
	XAStartScan = 0x01000000
	XASuspend   = 0x02000000
	XASuccess   = 0x04000000
	XAResume    = 0x08000000
	XANoWait    = 0x10000000
	XAFail      = 0x20000000
	XAOnePhase  = 0x40000000
	XAAsyncFlag = -1 << 31
)
