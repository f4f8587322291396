package mqsc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The keywords that DEFINE and ALTER take on any platform, from IBM MQ 9.4's MQSC reference.
const (
	commonKeywords = "CMDSCOPE CUSTOM DESCR FORCE IGNSTATE LIKE NOREPLACE QSGDISP REPLACE CLUSNL CLUSTER CLWLPRTY CLWLRANK PROPCTL OTELPCTL OTELTRAC "
	queueKeywords  = commonKeywords + "DEFBIND DEFPRESP DEFPRTY DEFPSIST DEFREADA PUT SCOPE CAPEXPRY "
	localKeywords  = queueKeywords + `ACCTQ BOQNAME BOTHRESH CFSTRUCT CLCHNAME CLWLUSEQ DEFSOPT DEFTYPE DISTL GET HARDENBO NOHARDENBO IMGRCOVQ INDXTYPE INITQ
		MAXDEPTH MAXFSIZE MAXMSGL MONQ MSGDLVSQ NPMCLASS PROCESS QDEPTHHI QDEPTHLO QDPHIEV QDPLOEV QDPMAXEV QSVCIEV QSVCINT RETINTVL SHARE NOSHARE STATQ
		STGCLASS STREAMQ STRMQOS TRIGDATA TRIGDPTH TRIGGER NOTRIGGER TRIGMPRI TRIGTYPE USAGE`
	channelKeywords = commonKeywords + `AFFINITY AMQPKA BACKLOG BATCHHB BATCHINT BATCHLIM BATCHSZ CERTLABL CHLTYPE CLNTWGHT CLWLWGHT COMPHDR COMPMSG CONNAME
		CONVERT DEFCDISP DEFRECON DISCINT HBINT JAASCFG KAINT LOCLADDR LONGRTY LONGTMR MAXINST MAXINSTC MAXMSGL MCANAME MCATYPE MCAUSER MODENAME MONCHL MRDATA
		MREXIT MRRTY MRTMR MSGDATA MSGEXIT NETPRTY NPMSPEED PASSWORD PORT PROTOCOL PUTAUT QMNAME RCVDATA RCVEXIT SCYDATA SCYEXIT SENDDATA SENDEXIT SEQWRAP SHARECNV
		SHORTRTY SHORTTMR SPLPROT SSLCAUTH SSLCIPH SSLKEYP SSLKEYR SSLPEER STATCHL TMPMODEL TMPQPRFX TPNAME TPROOT TRPTYPE USECLTID USEDLQ USERID XMITQ`
)

var keywords = map[string][]string{
	"QLOCAL": strings.Fields(localKeywords), "QMODEL": strings.Fields(localKeywords),
	"QREMOTE": strings.Fields(queueKeywords + "RNAME RQMNAME XMITQ"), "QALIAS": strings.Fields(queueKeywords + "GET TARGET TARGTYPE"),
	"CHANNEL": strings.Fields(channelKeywords),
}

// choices are the values of the attributes that an import reads, where a mistyped one would pass
// for the default.
var choices = map[string][]string{
	"DEFPSIST": {"YES", "NO"}, "CONVERT": {"YES", "NO"}, "PUT": {"ENABLED", "DISABLED"},
	"USAGE": {"NORMAL", "XMITQ"}, "DEFBIND": {"OPEN", "NOTFIXED", "GROUP"},
}

// checkKeywords says why runmqsc would refuse the attributes of a DEFINE or an ALTER.
func checkKeywords(kind string, attributes []parameter) error {
	seen := map[string]bool{}
	for _, p := range attributes {
		switch {
		case p.keyword == "DEFINE" || p.keyword == "ALTER":
			return errors.New("runmqsc would refuse it, since a second command begins inside it; remove the + or - before that")
		case keywords[kind] != nil && !slices.Contains(keywords[kind], p.keyword):
			return fmt.Errorf("runmqsc would refuse it, since a %s has no attribute %s; correct or remove that", kind, p.keyword)
		case seen[p.keyword]:
			return fmt.Errorf("runmqsc would refuse it, since it gives %s twice", p.keyword)
		case choices[p.keyword] != nil && !slices.Contains(choices[p.keyword], strings.ToUpper(p.value)):
			return fmt.Errorf("runmqsc would refuse %s(%s); write %s", p.keyword, p.value, strings.Join(choices[p.keyword], " or "))
		}
		seen[p.keyword] = true
	}
	return nil
}
