# flowminer's settings. All are optional, and flags override them. docs/configuration.md describes each.
# To use a setting, remove the # that stands right before it. Values are the defaults, unless marked as examples.
# Relative paths start at this file's folder. After a change: flowminer check --config FILE

# ---- Input

# Files, folders or globs to follow (example). The daemon needs at least one.
#paths:
#  - /var/flows

# For columns whose names are not recognised: a name, or a position from 1 (example).
#columns: {srcIP: Von, dstIP: Nach}

# The zone of times that name none, and of mute schedules.
#timezone: UTC

# For dates like 01/02/2026: day-first or month-first (example).
#date_order: day-first

# The unit of a bare rtt column: s, ms, us or ns (example). Without it, no unit is printed.
#rtt_unit: ms

# The sampling rate of rows that state none. By exporter: {192.0.2.1: 1000, 198.51.100.0/24: 512}
#sampling: 1

# ---- Which flows count (examples)

#where: dstIP=10.0.0.0/8
#ignore:
#  - srcIP=10.9.0.7 dstPort=22,443
#since: 2026-01-01T00:00
#until: 2036-01-01T00:00

# ---- Patterns

# The fields or columns that patterns may hold (example). A name with + is added to the default, and others replace it.
#fields: [+action]

# true takes values as they are, with no prefixes and no rtt buckets.
#exact: false

# What supports count: flows, bytes or packets.
#weight: flows

# The least share of a frequent pattern.
#min_support: 10%

# Its least count (example). Given alone, it replaces the default support.
#min_count: 20

# How many patterns the metrics and the page show.
#max_patterns: 50

# ---- Windows

# Both are times, or both are counts such as 20000rows.
#window: 60s
#slide: 10s

# The longest that a window waits for rows written out of order.
#max_lateness: 10m

# Past so many flows in one slide, counts become estimates.
#max_pane_flows: 2000000

# ---- Incidents

# How small a change pages: low, normal or high. In a list, the first entry that holds decides:
# [{match: dstIP=10.2.9.0/24, kinds: [slow], level: high}, {level: low}]
#sensitivity: normal

# How much traffic the baseline sees before anything pages.
#learning: 10m

# When a lasting change becomes the new normal.
#accept_after: 6h

# Alerts that stay in the feed but page nobody (examples). Every condition of an entry must hold.
#mute:
#  - match: dstIP=10.2.7.0/24 dstPort=873
#    kinds: [surge]
#    schedule: Mon-Fri 22:00-06:00
#    reason: nightly backup
#  - match: erspanip=192.0.2.4
#    until: 2026-03-01T08:00
#    reason: switch is being replaced

# Shares and rates that page, even if they are usual (examples).
#watch:
#  - match: dstPort=23
#    min_support: 1%
#    severity: critical
#  - match: dstIP=10.2.0.0/16
#    per: dstIP
#    above: 2Gbps

# Shown beside addresses (examples).
#names:
#  10.2.9.0/24: resolvers
#  192.0.2.1: core switch

# ---- The daemon

# Where offsets, the baseline and the history outlive a restart (example). The systemd unit sets this itself.
#state_dir: /var/lib/flowminer

# The flows that the explorer and `--state-dir` read; or `history: off`. Past max_size, the oldest are thinned.
#history:
#  keep: 35d
#  max_size: 2GB
#  in_commands: true  # an example: the evidence's command then outlives the input files

# The page, the API and the metrics.
#listen: 127.0.0.1:10417

# Access to them (examples). In place of username and password_file, bearer_token_file asks for a token.
#http:
#  username: operator
#  password_file: secrets/page-password
#  tls_cert_file: secrets/page.crt
#  tls_key_file: secrets/page.key
#  external_url: https://flowminer.example.net

# ---- Outputs

# One JSON line for each change of an alert. Without a path it goes to standard output, so to the journal under systemd.
#feed:
#  path: /var/log/flowminer/feed.jsonl
#  kinds: [frequent, surge, slow, drop, stale, input]
#  min_severity: info

# Receivers (examples). Each takes kinds, min_severity (warning by default), labels, ca_file and credentials.
#alertmanagers:
#  - urls: [https://am1.example.net:9093, https://am2.example.net:9093]
#    labels: {site: ams}
#    ca_file: secrets/ca.crt
#webhooks:
#  - url_file: secrets/webhook-url
#    min_severity: critical
#  - url: https://tickets.example.net/flows
#    bearer_token_file: secrets/tickets-token

# Slack, Teams, Discord, mail, syslog and the other services of Apprise. A chat's webhook URL can be given as it is.
#notify:
#  - url_file: secrets/slack-url
#  - url: mailtos://smtp.example.net?from=flowminer@example.net&to=noc@example.net
#    username: flowminer
#    password_file: secrets/mail-password
#  - url: rsyslog://logs.example.net/local0
#    min_severity: info

# The integration key of a PagerDuty service, for its Events API v2.
#pagerduty:
#  - routing_key_file: secrets/pagerduty-key
#    min_severity: critical
