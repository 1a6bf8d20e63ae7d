"""What exporters and people call their columns.

Names are written as `fold` leaves them. For each role, choices are separated by spaces, the best first.
In a choice, `a|b` is whichever has a value in the row, `a+b` is a sum, and `@ms` gives the unit.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product

UNIT_SUFFIXES = {
    "s": "s sec secs seconds",
    "ms": "ms msec millis milliseconds",
    "us": "us usec micros microseconds",
    "ns": "ns nsec nanos nanoseconds",
}


@dataclass(frozen=True)
class Dialect:
    name: str
    marks: str  # a header is of this dialect if it has all the names of one of these choices
    columns: Mapping[str, str] = field(default_factory=dict)  # tried before COMMON
    zero_is_missing: tuple[str, ...] = ()
    lists: bool = False  # a cell lists a value for each layer of a packet; the ports belong to the innermost
    dotted_icmp: bool = False  # an ICMP flow's destination port is written type.code
    multiplied: bool = False  # it has multiplied the counts by the sampling rate that it states
    totals: int = 0  # the footer has a line of this many whole numbers


DIALECTS = (
    Dialect(
        "nfdump",
        "sa+da firstseen+srcaddr+dstaddr datefirstseen+srcipaddr",
        {
            "rtt": "cl+sl@ms clientlatency+serverlatency@ms",
            "erspanip": "ra routerip",
            "end": "te lastseen datelastseen",
            "start": "ts firstseen datefirstseen",
            "duration": "td@s duration@s",
            "bytes": "ibyt+obyt",
            "packets": "ipkt+opkt",
            "flows": "fl",
            "tcpFlags": "flg flags",
            "inIf": "in input",
            "outIf": "out output",
            "vlan": "svln",
            "action": "pfaction",
            "app": "nbarname",
            "srcAS": "sas",
            "dstAS": "das",
        },
        zero_is_missing=("rtt", "erspanip"),
        dotted_icmp=True,
        totals=6,
    ),
    Dialect(
        "zeek",
        "idorigh+idresph",
        {
            "srcIP": "idorigh",
            "srcPort": "idorigp",
            "dstIP": "idresph",
            "dstPort": "idrespp",
            "rtt": "rtt@s",
            "duration": "duration@s",
            "bytes": "origipbytes+respipbytes origbytes+respbytes",
            "packets": "origpkts+resppkts",
            "app": "service",
        },
    ),
    Dialect("aws-vpc", "srcaddr+interfaceid srcaddr+logstatus srcaddr+accountid srcaddr+vpcid srcaddr+pktsrcaddr"),
    Dialect(
        "silk",
        "sip+dip+stime sip+dip+etime sip+dip+pro",
        {
            "proto": "pro",
            "duration": "duration@s dur@s durmsec@ms",
            "packets": "packets pkts",
            "tcpFlags": "flags",
            "inIf": "in",
            "outIf": "out",
            "app": "appli",  # as its column's width cuts the title
        },
    ),
    Dialect(
        "argus",
        "srcaddr+dstaddr+sport srcaddr+dstaddr+dport srcaddr+dstaddr+dur",
        {
            "rtt": "tcprtt@s synack+ackdat@s",
            "duration": "dur@s",
            "bytes": "totbytes srcbytes+dstbytes",
            "packets": "totpkts srcpkts+dstpkts",
            "vlan": "svid svlan",
            "srcAS": "sas",
            "dstAS": "das",
        },
        zero_is_missing=("rtt",),
    ),
    Dialect(
        "goflow2",
        "sampleraddress timereceivedns timeflowendns",
        {
            "erspanip": "sampleraddress",
            "end": "timeflowendns timeflowendms timeflowend",
            "start": "timereceivedns timereceived timeflowstartns timeflowstart",
            "began": "timeflowstartns timeflowstartms timeflowstart",
        },
    ),
    Dialect(
        "tshark",
        "frametimeepoch frametime framenumber tcpsrcport tcpdstport udpsrcport udpdstport ipv6src ipsrc+framelen",
        {
            "srcIP": "ipsrc|ipv6src",
            "srcPort": "tcpsrcport|udpsrcport|sctpsrcport",
            "dstIP": "ipdst|ipv6dst",
            "dstPort": "tcpdstport|udpdstport|sctpdstport",
            "proto": "ipproto|ipv6nxt wscolprotocol",
            # ack_rtt is the way to the row's source and back, and so says nothing of its destination.
            "rtt": "tcpanalysisinitialrtt@s tcpanalysisackrtt@s",
            "start": "frametimeepoch frametimeutc@utc frametime",
            "bytes": "framelen iplen",
        },
        lists=True,
    ),
    Dialect(
        "pmacct",
        "ipsrc+ipdst srcip+timestampstart srcip+stampinserted srcip+peersrcip",
        # Where it has multiplied the counts, it states a rate of 1.
        {
            "erspanip": "peersrcip peeripsrc",
            "start": "timestampstart timestamparrival stampupdated stampinserted",
            "app": "class",
            "vlan": "vlanin invlan",
        },
    ),
    Dialect(
        "tstat",
        "cip+sip",
        {
            "srcIP": "cip",
            "srcPort": "cport",
            "dstIP": "sip",
            "dstPort": "sport",
            "rtt": "crttavg+srttavg@ms",
            "end": "last",
            "start": "first cfirstabs",
            "bytes": "cbytesall+sbytesall",
            "packets": "cpktsall+spktsall",
        },
        zero_is_missing=("rtt",),
    ),
    Dialect(
        "nprobe",
        "ipv4srcaddr ipv6srcaddr",
        {
            # Each latency is half the round trip on its side of the probe.
            "rtt": "clientnwlatencyms+clientnwlatencyms+servernwlatencyms+servernwlatencyms@ms",
            "end": "flowendmilliseconds flowendsec lastswitched",
            "start": "flowstartmilliseconds flowstartsec firstswitched",
        },
        zero_is_missing=("rtt", "erspanip"),
        multiplied=True,
    ),
    Dialect("ipfix", "sourceipv4address sourceipv6address", zero_is_missing=("erspanip",)),
    Dialect(
        "ntopng",
        "cliip+srvip",
        {
            "bytes": "totalbytes bytes cli2srvbytes+srv2clibytes",
            "erspanip": "probeip",
            "srcAS": "cliasn",
            "dstAS": "srvasn",
            "app": "l7proto",
        },
        zero_is_missing=("erspanip",),
    ),
    Dialect(
        "nfstream",
        "bidirectionalfirstseenms bidirectionallastseenms bidirectionalpackets",
        {
            "end": "bidirectionallastseenms",
            "start": "bidirectionalfirstseenms",
            "bytes": "bidirectionalbytes",
            "packets": "bidirectionalpackets",
        },
    ),
)
GENERIC = Dialect("generic", "")


def _joined(*parts: str) -> str:
    return " ".join(map("".join, product(*(part.split(" ") for part in parts))))


def _with_units(names: str) -> str:
    return " ".join(_joined(names, suffixes, f"@{unit}") for unit, suffixes in UNIT_SUFFIXES.items())


def _times(names: str) -> str:
    return f"{names} {_joined(names, 'utc@utc epoch')} {_with_units(names)}"


def _addresses(sides: str) -> str:
    versions = [
        "|".join(spelling.format(side=side, v=version) for version in "46")
        for side in sides.split()
        for spelling in ("ipv{v}{side}addr", "{side}ipv{v}address", "{side}ipv{v}", "{side}{v}addr")
    ]
    return " ".join([_joined(sides, "ip ipaddr ipaddress addr address"), _joined("ip", sides), *versions])


def _ports(sides: str) -> str:
    return (
        f"{_joined(sides, 'port pt transportport portnumber')} {_joined('l4', sides, 'port')} {_joined('port', sides)}"
    )


_SOURCE, _DESTINATION = "src source", "dst dest destination"
_RTT = "rtt roundtriptime roundtrip tcprtt avgrtt rttavg meanrtt srtt latency"

# Names are matched whole, so that natsrcip, postnatsourceipv4address and pktsrcaddr are never the flow's own.
COMMON = {
    "srcIP": f"{_addresses(_SOURCE)} sip sa saddr clientip cliip clientaddr clientaddress src source",
    "srcPort": f"{_ports(_SOURCE)} sport sp spt clientport cliport",
    "dstIP": f"{_addresses(_DESTINATION)} dip da daddr serverip srvip serveraddr serveraddress dst dest destination",
    "dstPort": f"{_ports(_DESTINATION)} dport dp dpt serverport srvport",
    "proto": "proto ipprotocol protocol ipproto protocolidentifier l4proto l4protocol pr networktransport",
    "tcpFlags": "tcpflags tcpcontrolbits src2dsttcpflags",
    "app": "app application appname applicationname appproto l7protoname networkapplication",
    "action": "action verdict eventaction",
    "srcAS": _joined(_SOURCE, "as asn asnumber") + " bgpsourceasnumber assrc",
    "dstAS": _joined(_DESTINATION, "as asn asnumber") + " bgpdestinationasnumber asdst",
    "srcNamespace": _joined(_SOURCE, "namespace k8snamespace"),
    "dstNamespace": _joined(_DESTINATION, "namespace k8snamespace"),
    "srcWorkload": _joined(_SOURCE, "workload k8sownername"),
    "dstWorkload": _joined(_DESTINATION, "workload k8sownername"),
    "inIf": "inif iniface ifacein inputsnmp ingressinterface inputinterface inboundinterface srcintf",
    "outIf": "outif outiface ifaceout outputsnmp egressinterface outputinterface outboundinterface dstintf",
    "vlan": "vlan vlanid srcvlan dot1qvlanid",
    "rtt": f"{_RTT} {_with_units(_RTT)}",
    "erspanip": f"{_addresses('erspan exporter')} erspan {_addresses('sampler probe router agent observer')}",
    "end": _times(
        "endtime end flowend flowendtime timeend timestampend lasttime lastseen etime ltime stoptime generatetime "
        "receivetime"
    ),
    "start": _times(
        "time timestamp ts datetime eventtime epoch unixtime starttime start flowstart "
        "flowstarttime timestart timestampstart firstseen stime"
    ),
    "began": "",  # where it is not `start`
    "date": "date",
    "flows": "flows deltaflowcount",
    "sampling_rate": "samplingrate samplerate samplinginterval samplerrandominterval "
    "samplingpacketinterval+samplingpacketspace sampling",
    "duration": f"{_with_units('duration dur flowduration')} elapsedtimesec@s",
    "bytes": "bytes totalbytes bytestotal octets octetdeltacount octettotalcount doctets inbytes+outbytes "
    "bytesin+bytesout bytessent+bytesreceived sentbyte+rcvdbyte sentbytes+receivedbytes srcbytes+dstbytes "
    "src2dstbytes+dst2srcbytes flowbytestoserver+flowbytestoclient networkbytes length",
    "packets": "packets totalpackets pkts packetdeltacount packettotalcount dpkts inpkts+outpkts inpackets+outpackets "
    "packetsin+packetsout packetssent+packetsreceived pktssent+pktsreceived sentpkt+rcvdpkt srcpkts+dstpkts "
    "src2dstpackets+dst2srcpackets flowpktstoserver+flowpktstoclient networkpackets",
}

# The first words of lines that close a report.
FOOTERS = "summary total totals grandtotal subtotal sum flowsbytespackets nomatchingflows timewindow sys rows row"
