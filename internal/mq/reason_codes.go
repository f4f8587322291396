package mq

// The reason codes that we give or act on.
const (
	OK                      Reason = 0
	AlreadyConnected        Reason = 2002
	BackedOut               Reason = 2003
	BufferLengthError       Reason = 2005
	CharAttrsTooShort       Reason = 2008
	ConnectionBroken        Reason = 2009
	DataLengthError         Reason = 2010
	DynamicQNameError       Reason = 2011
	EnvironmentError        Reason = 2012
	ExpiryError             Reason = 2013
	FeedbackError           Reason = 2014
	GetInhibited            Reason = 2016
	HandleNotAvailable      Reason = 2017
	HconnError              Reason = 2018
	HobjError               Reason = 2019
	SyncpointLimitReached   Reason = 2024
	MaxConnsLimitReached    Reason = 2025
	MDError                 Reason = 2026
	MissingReplyToQ         Reason = 2027
	MsgTypeError            Reason = 2029
	MsgTooBigForQ           Reason = 2030
	MsgTooBigForQMgr        Reason = 2031
	NoMsgAvailable          Reason = 2033
	NoMsgUnderCursor        Reason = 2034
	NotAuthorized           Reason = 2035
	NotOpenForBrowse        Reason = 2036
	NotOpenForInput         Reason = 2037
	NotOpenForInquire       Reason = 2038
	NotOpenForOutput        Reason = 2039
	ObjectChanged           Reason = 2041
	ObjectInUse             Reason = 2042
	ObjectTypeError         Reason = 2043
	OptionNotValidForType   Reason = 2045
	OptionsError            Reason = 2046
	PersistenceError        Reason = 2047
	PriorityExceedsMaximum  Reason = 2049
	PriorityError           Reason = 2050
	PutInhibited            Reason = 2051
	QDeleted                Reason = 2052
	QFull                   Reason = 2053
	QSpaceNotAvailable      Reason = 2056
	QMgrNameError           Reason = 2058
	QMgrNotAvailable        Reason = 2059
	ReportOptionsError      Reason = 2061
	SecurityError           Reason = 2063
	SelectorError           Reason = 2067
	SelectorNotForType      Reason = 2068
	TruncatedMsgAccepted    Reason = 2079
	TruncatedMsgFailed      Reason = 2080
	UnknownObjectName       Reason = 2085
	UnknownRemoteQMgr       Reason = 2087
	XmitQUsageError         Reason = 2092
	NotOpenForSetAll        Reason = 2095
	NotOpenForSetIdent      Reason = 2096
	ContextHandleError      Reason = 2097
	ResourceProblem         Reason = 2102
	UnknownReportOption     Reason = 2104
	XWaitCanceled           Reason = 2107
	FormatError             Reason = 2110
	SourceCCSIDError        Reason = 2111
	TargetCCSIDError        Reason = 2115
	NotConverted            Reason = 2119
	OutcomeMixed            Reason = 2123
	DHError                 Reason = 2135
	QMgrQuiescing           Reason = 2161
	QMgrStopping            Reason = 2162
	InconsistentPersistence Reason = 2185
	UnexpectedError         Reason = 2195
	ConnectionQuiescing     Reason = 2202
	ConnectionStopping      Reason = 2203
	MsgIDError              Reason = 2206
	NoMsgLocked             Reason = 2209
	IncompleteGroup         Reason = 2241
	IncompleteMsg           Reason = 2242
	InconsistentUOW         Reason = 2245
	MDEError                Reason = 2248
	MsgFlagsError           Reason = 2249
	MsgSeqNumberError       Reason = 2250
	OffsetError             Reason = 2251
	SegmentLengthZero       Reason = 2253
	WrongMDVersion          Reason = 2257
	FunctionNotSupported    Reason = 2298
	RFHError                Reason = 2334
	RFHStringError          Reason = 2335
	UOWMixNotSupported      Reason = 2355
	SegmentsNotSupported    Reason = 2365
	SSLInitializationError  Reason = 2393
	RFHFormatError          Reason = 2421
	NoSubscription          Reason = 2428
	ClusterResolutionError  Reason = 2189
	SelectorSyntaxError     Reason = 2459
	ChannelNotAvailable     Reason = 2537
	HostNotAvailable        Reason = 2538
	ChannelConfigError      Reason = 2539
	UnknownChannelName      Reason = 2540
	CallInterrupted         Reason = 2549
	PasswordProtectionError Reason = 2594
)

// ByOperator is a dead letter's reason when an operator chose it. It is the first feedback code
// that MQ leaves to applications.
const ByOperator Reason = 65536

// NotForTransmission is a dead letter's reason when a message on a transmission queue has no valid
// MQXQH. It is the feedback code that a channel gives.
const NotForTransmission Reason = 271
