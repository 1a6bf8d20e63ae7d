"""What exporters and people call their columns.

Names are written as `fold` leaves them. For each role, choices are separated by spaces, the best first.
In a choice, `a|b` is whichever has a value in the row, `a+b` is a sum, and `@ms` gives the unit.
`a=tcp` is the value tcp in a row that has any value for `a`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

LOG_COLUMN = "_path"  # in which Zeek names a record's log
_WITHOUT_PORTS = "icmp ipv6-icmp igmp gre esp ah ospf vrrp pim arp"


class Rule(NamedTuple):
    """Tells flows from the records of other logs. Of a dialect's rules, the first that applies to a record decides."""

    names: str  # it applies to a record that has one of these
    is_flow: bool
    values: str = ""  # if given, only where this regular expression matches the whole value
    shared: bool = False  # flows have these names too


@dataclass(frozen=True)
class Dialect:
    name: str
    marks: str  # a header is of this dialect if it has all the names of one of these choices
    columns: Mapping[str, str] = field(default_factory=dict)  # tried before COMMON
    zero_is_missing: tuple[str, ...] = ()
    portless: str = "esp ah"  # protocols whose port columns hold something else, such as a key or an echo's id
    rewrites: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # of a field's text, as for `re.sub`
    rules: tuple[Rule, ...] = ()  # a record that none applies to is a flow
    other_marks: str = ""  # like `marks`, but of its records that have no flow columns
    run_together: tuple[str, str] = ("", "")  # marks of a header whose rows spaces do not divide, and the remedy
    lists: bool = False  # a cell lists a value for each layer of a packet
    dotted_icmp: bool = False  # an ICMP flow's destination port is written type.code
    multiplied: bool = False  # it has multiplied the counts by the sampling rate that it states
    totals: int = 0  # the footer has a line of this many whole numbers


DIALECTS = (
    Dialect(
        "nfdump",
        "sa+da firstseen+srcaddr+dstaddr datefirstseen+srcipaddr datefirstseen+dstipaddr src4addr src6addr",
        {
            "rtt": "cl+sl@ms clientlatency+serverlatency@ms clilatency+srvlatency@ms clatency+slatency@ms",
            "erspanip": "ra routerip ip4router|ip6router",
            "end": "te lastseen last tlast datelastseen datelastseenraw dateflowend",
            "start": "ts firstseen first tfirst datefirstseen datefirstseenraw dateflowstart dateflowreceived",
            "duration": "td@s duration@s",
            "bytes": "ibyt+obyt bytes inbyte+outbyte",
            "packets": "ipkt+opkt packets inpkt+outpkt",
            "flows": "fl aggrflows",
            "tcpFlags": "flg flags",
            "inIf": "in input",
            "outIf": "out output",
            "vlan": "svln svlan",
            "action": "pfaction",
            "app": "nbarname",
            "srcAS": "sas",
            "dstAS": "das",
        },
        zero_is_missing=("rtt", "erspanip", "flows"),
        dotted_icmp=True,
        totals=6,
    ),
    Dialect(
        "zeek",
        "idorigh+idresph ts+uids ts+fuid ts+note+actions ts+note+sigid",
        {
            "srcIP": "idorigh",
            "srcPort": "idorigp",
            "dstIP": "idresph",
            "dstPort": "idrespp",
            "proto": "ipproto|proto",  # `proto` is unknown_transport for all but TCP, UDP and ICMP
            "rtt": "rtt@s",
            "duration": "duration@s",
            "bytes": "origipbytes+respipbytes origbytes+respbytes",
            "packets": "origpkts+resppkts",
            "app": "service",
        },
        portless=_WITHOUT_PORTS,
        rules=(
            Rule("path", True, r"conn(?!_long$)[\w-]*"),  # a site may split it, as into conn_dmz; conn_long is a copy
            Rule("path", False, r"[\w-]+"),  # what a log shipper calls `path` has slashes
            Rule("fuid uids note getrequests", False),  # files, dhcp, notice and snmp, of which three have a duration
            Rule("notice tunneltype analyzername", False),  # weird, tunnel and analyzer, whose records may have no uid
            Rule("connstate duration missedbytes origbytes origpkts origipbytes", True),
            Rule("uid", False, shared=True),
        ),
        other_marks="ts+peer ts+node+filter ts+host+portnum ts+host+softwaretype ts+certificateserial "
        "ts+level+location ts+id+machine ts+id+hashalgorithm path+writets",
    ),
    Dialect(
        "suricata",
        "eventtype+flowid+destip eventtype+statsuptime eventtype+alertsignatureid eventtype+flowpktstoserver",
        {
            "end": "flowend|netflowend",
            "start": "flowstart|netflowstart|timestamp",
            "bytes": "flowbytestoserver+flowbytestoclient netflowbytes",
            "packets": "flowpktstoserver+flowpktstoclient netflowpkts",
            "tcpFlags": "tcptcpflags",
        },
        rewrites={"tcpFlags": (r"^[\da-f]{2}$", r"0x\g<0>"), "vlan": (r"^\[\D*(\d+).*", r"\1")},
        rules=(Rule("eventtype", False, "(?!flow$).+"),),
    ),
    Dialect(
        "fortigate",
        "logid+type+subtype",
        {"end": "eventtime time", "duration": "duration@s"},
        portless=_WITHOUT_PORTS,
        # A session's last record has its totals. The one at its start and those in between would count it again.
        rules=(Rule("type", False, "(?!traffic$).+"), Rule("logid", False, "0*20"), Rule("action", False, "start")),
    ),
    Dialect(
        "hubble",
        "ipsource+ipdestination",
        {
            "srcIP": "ipsource",
            "srcPort": "l4tcpsourceport|l4udpsourceport|l4sctpsourceport",
            "dstIP": "ipdestination",
            "dstPort": "l4tcpdestinationport|l4udpdestinationport|l4sctpdestinationport",
            "proto": "l4tcpdestinationport=tcp|l4udpdestinationport=udp|l4sctpdestinationport=sctp"
            "|l4icmpv4type=icmp|l4icmpv6type=ipv6-icmp",
            "tcpFlags": "+".join(f"l4tcpflags{flag}={flag}" for flag in "fin syn rst psh ack urg ece cwr ns".split()),  # noqa: SIM905
            "srcWorkload": "sourceworkloads",
            "dstWorkload": "destinationworkloads",
        },
        rewrites=dict.fromkeys(("srcWorkload", "dstWorkload"), (r'^\[.*?"name"\s*:\s*"([^"]*)".*', r"\1")),
    ),
    Dialect(
        "gcp-vpc",
        "srcip+reporter",
        {
            "rtt": "roundtriptimemedianmsec|rttmsec@ms",
            "start": "starttime",
            "srcAS": "srclocationasn",
            "dstAS": "destlocationasn",
            "srcNamespace": "srcgkedetailspodpodnamespace",
            "dstNamespace": "destgkedetailspodpodnamespace",
            "srcWorkload": "srcgkedetailspodworkloadworkloadname",
            "dstWorkload": "destgkedetailspodworkloadworkloadname",
        },
    ),
    Dialect("aws-vpc", "srcaddr+interfaceid srcaddr+logstatus srcaddr+accountid srcaddr+vpcid srcaddr+pktsrcaddr"),
    Dialect(
        "silk",
        "sip+dip+stime sip+dip+etime sip+dip+pro",
        {
            "proto": "pro",
            "duration": "duration@s dur@s durmsec@s",  # dur+msec is seconds with three decimals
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
        portless=_WITHOUT_PORTS,
        run_together=(
            "sport+flgs sport+dir",
            "Argus's default text joins and cuts its columns: print it with `ra -c ,`",
        ),
    ),
    Dialect(
        "netobserv",
        "agentip+timeflowendms timeflowrttns srck8snamespace+timeflowendms",
        {"rtt": "timeflowrttns@ns", "tcpFlags": "flags"},
    ),
    Dialect("akvorado", "exporteraddress+timereceived"),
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
            "srcAS": "ipgeoipsrcasnum",
            "dstAS": "ipgeoipdstasnum",
        },
        portless=_WITHOUT_PORTS,
        lists=True,
    ),
    Dialect(
        "pmacct",
        "ipsrc+ipdst srcip+timestampstart srcip+stampinserted srcip+peersrcip",
        # Where it has multiplied the counts, it states a rate of 1.
        # stamp_inserted is when a row's period began, and stamp_updated only when the row was written.
        {
            "erspanip": "peersrcip peeripsrc",
            "start": "timestampstart timestampmin timestamparrival timestampexport stampinserted stampupdated",
            "end": "timestampend timestampmax",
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
        "ntopng",
        "cliip+srvip ipv4srcaddr+ipsrcport",
        {
            # Each latency is half the round trip on its side of the probe.
            "rtt": "clientnwlatencyus+clientnwlatencyus+servernwlatencyus+servernwlatencyus@us",
            "bytes": "totalbytes bytes cli2srvbytes+srv2clibytes",
            "packets": "packets cli2srvpkts+srv2clipkts",
            "end": "lastseen tstampend",
            "erspanip": "probeip",
            "srcAS": "cliasn",
            "dstAS": "srvasn",
            "app": "l7proto",
        },
        zero_is_missing=("rtt", "erspanip"),
    ),
    Dialect(
        "nprobe",
        "ipv4srcaddr ipv6srcaddr",
        {
            "rtt": "clientnwlatencyms+clientnwlatencyms+servernwlatencyms+servernwlatencyms@ms",  # as in ntopng
            "end": "flowendmilliseconds flowendsec lastswitched",
            "start": "flowstartmilliseconds flowstartsec firstswitched",
            "tcpFlags": "tcpflags clienttcpflags",
            "vlan": "srcvlan|dot1qsrcvlan",
            "app": "l7protoname l7proto",
        },
        zero_is_missing=("rtt", "erspanip"),
        multiplied=True,
    ),
    Dialect("ipfix", "sourceipv4address sourceipv6address", zero_is_missing=("erspanip",)),
    Dialect(
        "ipfixprobe",
        "timefirst+timelast+srcip",
        {"end": "timelast@utc", "start": "timefirst@utc", "bytes": "bytes+bytesrev", "packets": "packets+packetsrev"},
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
