"""What people, and more than one exporter, call their columns. They are written as in `dialects`."""

from itertools import product

UNIT_SUFFIXES = {
    "s": "s sec secs seconds",
    "ms": "ms msec millis milliseconds",
    "us": "us usec micros microseconds",
    "ns": "ns nsec nanos nanoseconds",
}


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
    endings = _joined(sides, "port pt transportport portnumber")
    return f"{endings} {_joined('l4 ip', sides, 'port')} {_joined('port', sides)}"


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
    "inIf": "inif iniface ifacein inputsnmp ingressinterface inputinterface inboundinterface srcintf inifname",
    "outIf": "outif outiface ifaceout outputsnmp egressinterface outputinterface outboundinterface dstintf outifname",
    "vlan": "vlan vlanid srcvlan dot1qvlanid",
    "rtt": f"{_RTT} {_with_units(_RTT)}",
    "erspanip": f"{_addresses('erspan exporter')} erspan {_addresses('sampler probe router agent observer')}",
    "end": _times(
        "endtime end flowend flowendtime timeend timestampend lasttime lastseen etime ltime stoptime generatetime "
        "receivetime timeflowend timelast"
    ),
    "start": _times(
        "time timestamp ts datetime eventtime epoch unixtime starttime start flowstart "
        "flowstarttime timestart timestampstart firstseen stime timeflowstart timefirst"
    )
    + " timereceived",
    "began": "",  # where it is not `start`
    "date": "date",
    "flows": "flows deltaflowcount",
    "sampling_rate": "samplingrate samplerate samplinginterval samplerrandominterval "
    "samplingpacketinterval+samplingpacketspace sampling",
    "duration": f"{_with_units('duration dur flowduration')} elapsedtimesec@s",
    "bytes": "bytes totalbytes bytestotal octets octetdeltacount+reverseoctetdeltacount "
    "octettotalcount+reverseoctettotalcount doctets inbytes+outbytes "
    "bytesin+bytesout bytessent+bytesreceived sentbyte+rcvdbyte sentbytes+receivedbytes srcbytes+dstbytes "
    "src2dstbytes+dst2srcbytes flowbytestoserver+flowbytestoclient networkbytes length",
    "packets": "packets totalpackets pkts packetdeltacount+reversepacketdeltacount "
    "packettotalcount+reversepackettotalcount dpkts inpkts+outpkts inpackets+outpackets "
    "packetsin+packetsout packetssent+packetsreceived pktssent+pktsreceived sentpkt+rcvdpkt srcpkts+dstpkts "
    "src2dstpackets+dst2srcpackets flowpktstoserver+flowpktstoclient networkpackets",
}

# The first words of lines that close a report.
FOOTERS = "summary total totals grandtotal subtotal sum flowsbytespackets nomatchingflows timewindow sys rows row"
