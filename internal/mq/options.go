package mq

import "cmp"

// Object types (MQOT).
const (
	ObjectQueue = 1
	ObjectQMgr  = 5
	ObjectTopic = 8
)

// Open options (MQOO).
const (
	OpenInputAsQDef     = 0x1
	OpenInputShared     = 0x2
	OpenInputExclusive  = 0x4
	OpenBrowse          = 0x8
	OpenOutput          = 0x10
	OpenInquire         = 0x20
	OpenSet             = 0x40
	OpenPassAll         = 0x200
	OpenSetIdentity     = 0x400
	OpenSetAll          = 0x800
	OpenAlternateUser   = 0x1000
	OpenFailIfQuiescing = 0x2000
	OpenBindOnOpen      = 0x4000
	OpenBindNotFixed    = 0x8000
	OpenBindOnGroup     = 0x400000

	OpenInput = OpenInputAsQDef | OpenInputShared | OpenInputExclusive
	OpenBind  = OpenBindOnOpen | OpenBindNotFixed | OpenBindOnGroup
)

// Put options (MQPMO).
const (
	PutSyncpoint       = 0x2
	PutNoSyncpoint     = 0x4
	PutDefaultContext  = 0x20
	PutNewMsgID        = 0x40
	PutNewCorrelID     = 0x80
	PutPassIdentity    = 0x100
	PutPassAll         = 0x200
	PutSetIdentity     = 0x400
	PutSetAll          = 0x800
	PutAlternateUser   = 0x1000
	PutFailIfQuiescing = 0x2000
	PutNoContext       = 0x4000
	PutLogicalOrder    = 0x8000
	PutAsyncResponse   = 0x10000
	PutSyncResponse    = 0x20000

	PutContext = PutDefaultContext | PutPassIdentity | PutPassAll | PutSetIdentity | PutSetAll | PutNoContext
)

// Get options (MQGMO).
const (
	GetWait                  = 0x1
	GetSyncpoint             = 0x2
	GetNoSyncpoint           = 0x4
	GetBrowseFirst           = 0x10
	GetBrowseNext            = 0x20
	GetAcceptTruncated       = 0x40
	GetUnderCursor           = 0x100
	GetLock                  = 0x200
	GetUnlock                = 0x400
	GetBrowseUnderCursor     = 0x800
	GetSyncpointIfPersistent = 0x1000
	GetConvert               = 0x4000
	GetLogicalOrder          = 0x8000
	GetCompleteMsg           = 0x10000
	GetAllMsgsAvailable      = 0x20000
	GetAllSegmentsAvailable  = 0x40000

	GetNoProperties = 0x4000000

	GetAnySyncpoint = GetSyncpoint | GetSyncpointIfPersistent
	GetBrowse       = GetBrowseFirst | GetBrowseNext | GetBrowseUnderCursor

	WaitUnlimited = -1
)

// Match options (MQMO).
const (
	MatchMsgID     = 0x1
	MatchCorrelID  = 0x2
	MatchGroupID   = 0x4
	MatchSeqNumber = 0x8
	MatchOffset    = 0x10
	MatchToken     = 0x20
)

// Subscription options (MQSO).
const (
	SubAlter   = 0x1
	SubCreate  = 0x2
	SubResume  = 0x4
	SubDurable = 0x8
)

// Platforms (MQPL).
const (
	PlatformZOS  = 1
	PlatformUnix = 3
)

// Connect options (MQCNO).
const (
	ConnectReconnect = 0x01000000
)

// Attribute selectors (MQIA below FirstText, MQCA from there).
const (
	AttrCCSID              = 2
	AttrCurrentDepth       = 3
	AttrDefInputOpenOption = 4
	AttrDefPersistence     = 5
	AttrDefPriority        = 6
	AttrDefinitionType     = 7
	AttrInhibitGet         = 9
	AttrInhibitPut         = 10
	AttrMaxHandles         = 11
	AttrUsage              = 12
	AttrMaxMsgLength       = 13
	AttrMaxPriority        = 14
	AttrMaxDepth           = 15
	AttrOpenInputCount     = 17
	AttrOpenOutputCount    = 18
	AttrQueueType          = 20
	AttrBackoutThreshold   = 22
	AttrShareability       = 23
	AttrTriggerControl     = 24
	AttrSyncpoint          = 30
	AttrCommandLevel       = 31
	AttrPlatform           = 32
	AttrMaxUncommitted     = 33
	AttrDistLists          = 34
	AttrAdvancedCapability = 273

	FirstText          = 2001
	AttrBaseQueue      = 2002
	AttrCommandQueue   = 2003
	AttrDeadLetterQ    = 2006
	AttrQueueDesc      = 2013
	AttrQMgrDesc       = 2014
	AttrQMgrName       = 2015
	AttrQueueName      = 2016
	AttrRemoteQMgr     = 2017
	AttrRemoteQueue    = 2018
	AttrBackoutQueue   = 2019
	AttrXmitQ          = 2024
	AttrDefaultXmitQ   = 2025
	AttrQMgrIdentifier = 2032
	AttrClusterChannel = 2124
)

// IsSelector reports whether a number is in the ranges that MQ 9.4 uses for attributes, with some
// room to grow.
func IsSelector(selector int32) bool {
	return selector >= 1 && selector <= 300 || selector >= FirstText && selector <= 2200
}

// textLengths has the character attributes of queues and queue managers that are not as wide as a name.
var textLengths = map[int32]int{
	AttrQueueDesc: 64, AttrQMgrDesc: 64, AttrClusterChannel: 20,
	2004: 12, 2027: 12, 2037: 12, // creation, alteration and cluster date
	2005: 8, 2028: 8, 2038: 8, // and time
	2022: 8, 2023: 64, 2034: 32, // storage class, trigger data, cluster workload data
	2039: 12, 2040: 4, // coupling facility structure, queue sharing group
}

// TextLength is the width of a character attribute in an MQINQ reply.
func TextLength(selector int32) int { return cmp.Or(textLengths[selector], NameLength) }
