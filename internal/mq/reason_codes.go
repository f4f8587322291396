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
	PersistentNotAllowed    Reason = 2048
	PriorityExceedsMaximum  Reason = 2049
	PriorityError           Reason = 2050
	PutInhibited            Reason = 2051
	QDeleted                Reason = 2052
	QFull                   Reason = 2053
	QSpaceNotAvailable      Reason = 2056
	QMgrNameError           Reason = 2058
	QMgrNotAvailable        Reason = 2059
	ReportOptionsError      Reason = 2061
	SelectorError           Reason = 2067
	SelectorNotForType      Reason = 2068
	SyncpointNotAvailable   Reason = 2072
	TruncatedMsgAccepted    Reason = 2079
	TruncatedMsgFailed      Reason = 2080
	UnknownObjectName       Reason = 2085
	UnknownRemoteQMgr       Reason = 2087
	WaitIntervalError       Reason = 2090
	XmitQUsageError         Reason = 2092
	NotOpenForSetAll        Reason = 2095
	NotOpenForSetIdent      Reason = 2096
	ContextHandleError      Reason = 2097
	ResourceProblem         Reason = 2102
	UnknownReportOption     Reason = 2104
	XWaitCanceled           Reason = 2107
	FormatError             Reason = 2110
	SourceCCSIDError        Reason = 2111
	NotConverted            Reason = 2119
	OutcomeMixed            Reason = 2123
	HeaderError             Reason = 2142
	QMgrQuiescing           Reason = 2161
	InconsistentPersistence Reason = 2185
	UnexpectedError         Reason = 2195
	MsgTooBigForChannel     Reason = 2218
	IncompleteGroup         Reason = 2241
	IncompleteMsg           Reason = 2242
	InconsistentUOW         Reason = 2245
	MDEError                Reason = 2248
	MsgFlagsError           Reason = 2249
	MsgSeqNumberError       Reason = 2250
	OffsetError             Reason = 2251
	OriginalLengthError     Reason = 2252
	SegmentLengthZero       Reason = 2253
	WrongMDVersion          Reason = 2257
	FunctionNotSupported    Reason = 2298
	RFHError                Reason = 2334
	UOWMixNotSupported      Reason = 2355
	SSLInitializationError  Reason = 2393
	RFHFormatError          Reason = 2421
	SelectorSyntaxError     Reason = 2459
	ChannelNotAvailable     Reason = 2537
	HostNotAvailable        Reason = 2538
	ChannelConfigError      Reason = 2539
	UnknownChannelName      Reason = 2540
	CallInterrupted         Reason = 2549
	PasswordProtectionError Reason = 2594
)

var reasonNames = map[Reason]string{
	OK:                      "NONE",
	AlreadyConnected:        "ALREADY_CONNECTED",
	BackedOut:               "BACKED_OUT",
	BufferLengthError:       "BUFFER_LENGTH_ERROR",
	CharAttrsTooShort:       "CHAR_ATTRS_TOO_SHORT",
	ConnectionBroken:        "CONNECTION_BROKEN",
	DataLengthError:         "DATA_LENGTH_ERROR",
	DynamicQNameError:       "DYNAMIC_Q_NAME_ERROR",
	EnvironmentError:        "ENVIRONMENT_ERROR",
	ExpiryError:             "EXPIRY_ERROR",
	FeedbackError:           "FEEDBACK_ERROR",
	GetInhibited:            "GET_INHIBITED",
	HandleNotAvailable:      "HANDLE_NOT_AVAILABLE",
	HconnError:              "HCONN_ERROR",
	HobjError:               "HOBJ_ERROR",
	SyncpointLimitReached:   "SYNCPOINT_LIMIT_REACHED",
	MaxConnsLimitReached:    "MAX_CONNS_LIMIT_REACHED",
	MDError:                 "MD_ERROR",
	MissingReplyToQ:         "MISSING_REPLY_TO_Q",
	MsgTypeError:            "MSG_TYPE_ERROR",
	MsgTooBigForQ:           "MSG_TOO_BIG_FOR_Q",
	MsgTooBigForQMgr:        "MSG_TOO_BIG_FOR_Q_MGR",
	NoMsgAvailable:          "NO_MSG_AVAILABLE",
	NoMsgUnderCursor:        "NO_MSG_UNDER_CURSOR",
	NotAuthorized:           "NOT_AUTHORIZED",
	NotOpenForBrowse:        "NOT_OPEN_FOR_BROWSE",
	NotOpenForInput:         "NOT_OPEN_FOR_INPUT",
	NotOpenForInquire:       "NOT_OPEN_FOR_INQUIRE",
	NotOpenForOutput:        "NOT_OPEN_FOR_OUTPUT",
	ObjectChanged:           "OBJECT_CHANGED",
	ObjectInUse:             "OBJECT_IN_USE",
	ObjectTypeError:         "OBJECT_TYPE_ERROR",
	OptionNotValidForType:   "OPTION_NOT_VALID_FOR_TYPE",
	OptionsError:            "OPTIONS_ERROR",
	PersistenceError:        "PERSISTENCE_ERROR",
	PersistentNotAllowed:    "PERSISTENT_NOT_ALLOWED",
	PriorityExceedsMaximum:  "PRIORITY_EXCEEDS_MAXIMUM",
	PriorityError:           "PRIORITY_ERROR",
	PutInhibited:            "PUT_INHIBITED",
	QDeleted:                "Q_DELETED",
	QFull:                   "Q_FULL",
	QSpaceNotAvailable:      "Q_SPACE_NOT_AVAILABLE",
	QMgrNameError:           "Q_MGR_NAME_ERROR",
	QMgrNotAvailable:        "Q_MGR_NOT_AVAILABLE",
	ReportOptionsError:      "REPORT_OPTIONS_ERROR",
	SelectorError:           "SELECTOR_ERROR",
	SelectorNotForType:      "SELECTOR_NOT_FOR_TYPE",
	SyncpointNotAvailable:   "SYNCPOINT_NOT_AVAILABLE",
	TruncatedMsgAccepted:    "TRUNCATED_MSG_ACCEPTED",
	TruncatedMsgFailed:      "TRUNCATED_MSG_FAILED",
	UnknownObjectName:       "UNKNOWN_OBJECT_NAME",
	UnknownRemoteQMgr:       "UNKNOWN_REMOTE_Q_MGR",
	WaitIntervalError:       "WAIT_INTERVAL_ERROR",
	XmitQUsageError:         "XMIT_Q_USAGE_ERROR",
	NotOpenForSetAll:        "NOT_OPEN_FOR_SET_ALL",
	NotOpenForSetIdent:      "NOT_OPEN_FOR_SET_IDENT",
	ContextHandleError:      "CONTEXT_HANDLE_ERROR",
	ResourceProblem:         "RESOURCE_PROBLEM",
	UnknownReportOption:     "UNKNOWN_REPORT_OPTION",
	XWaitCanceled:           "XWAIT_CANCELED",
	FormatError:             "FORMAT_ERROR",
	SourceCCSIDError:        "SOURCE_CCSID_ERROR",
	NotConverted:            "NOT_CONVERTED",
	OutcomeMixed:            "OUTCOME_MIXED",
	HeaderError:             "HEADER_ERROR",
	QMgrQuiescing:           "Q_MGR_QUIESCING",
	InconsistentPersistence: "INCONSISTENT_PERSISTENCE",
	UnexpectedError:         "UNEXPECTED_ERROR",
	MsgTooBigForChannel:     "MSG_TOO_BIG_FOR_CHANNEL",
	IncompleteGroup:         "INCOMPLETE_GROUP",
	IncompleteMsg:           "INCOMPLETE_MSG",
	InconsistentUOW:         "INCONSISTENT_UOW",
	MDEError:                "MDE_ERROR",
	MsgFlagsError:           "MSG_FLAGS_ERROR",
	MsgSeqNumberError:       "MSG_SEQ_NUMBER_ERROR",
	OffsetError:             "OFFSET_ERROR",
	OriginalLengthError:     "ORIGINAL_LENGTH_ERROR",
	SegmentLengthZero:       "SEGMENT_LENGTH_ZERO",
	WrongMDVersion:          "WRONG_MD_VERSION",
	FunctionNotSupported:    "FUNCTION_NOT_SUPPORTED",
	RFHError:                "RFH_ERROR",
	UOWMixNotSupported:      "UOW_MIX_NOT_SUPPORTED",
	SSLInitializationError:  "SSL_INITIALIZATION_ERROR",
	RFHFormatError:          "RFH_FORMAT_ERROR",
	SelectorSyntaxError:     "SELECTOR_SYNTAX_ERROR",
	ChannelNotAvailable:     "CHANNEL_NOT_AVAILABLE",
	HostNotAvailable:        "HOST_NOT_AVAILABLE",
	ChannelConfigError:      "CHANNEL_CONFIG_ERROR",
	UnknownChannelName:      "UNKNOWN_CHANNEL_NAME",
	CallInterrupted:         "CALL_INTERRUPTED",
	PasswordProtectionError: "PASSWORD_PROTECTION_ERROR",
}
