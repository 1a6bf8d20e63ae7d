"""How patterns relate: which is the reply direction of which, and which are about the same hosts."""

from flowminer.alerts.judge.steps import depth_of, field_of
from flowminer.projection.projection import Item, Items, as_items, as_values
from flowminer.schema.encoding import Encoding
from flowminer.schema.values import DST_IP, DST_PORT, ERSPAN_IP, SRC_IP, SRC_PORT

ENDS = (SRC_IP, DST_IP)
_OPPOSITE = {SRC_IP: DST_IP, DST_IP: SRC_IP, SRC_PORT: DST_PORT, DST_PORT: SRC_PORT}


def _as_field(item: Item, field: int) -> Item:
    return item[0] & ~255 | field, item[1], item[2]


def most_specific(items: Items) -> Items:
    narrowest = {field_of(item): item for item in sorted(items, key=depth_of, reverse=True)}
    return as_items(narrowest.values())


def names_somebody(items: Items) -> bool:
    return any(field_of(item) in ENDS and depth_of(item) < 2 for item in items)


def replies(items: Items) -> Items | None:
    """The same traffic the other way, which may pass another probe; None if the pattern is too broad to have one."""
    if not any(field_of(item) in _OPPOSITE and depth_of(item) < 2 for item in items):
        return None
    kept = (item for item in items if field_of(item) != ERSPAN_IP or not names_somebody(items))
    return as_items(_as_field(item, _OPPOSITE.get(field_of(item), field_of(item))) for item in kept)


def both_ways(items: Items) -> list[Items]:
    back = replies(items)
    return [items] if back is None or back == items else [items, back]


def asks(items: Items) -> bool:
    """Whether its ports say that this is the direction of the requests."""
    ports = {field_of(item): item[2] for item in items if field_of(item) in (SRC_PORT, DST_PORT)}
    return DST_PORT in ports and ports[DST_PORT] <= ports.get(SRC_PORT, 65535)


def is_one_host(items: Items) -> bool:
    return any(field_of(item) == SRC_IP and depth_of(item) == 0 for item in items)


def share_a_host(first: Items, second: Items) -> bool:
    """Whether they name the same host or narrow prefix, or one a host in the other's, at either end."""

    def named(items: Items) -> tuple[set[Item], set[Item]]:
        own = [_as_field(item, SRC_IP) for item in items if field_of(item) in ENDS and depth_of(item) < 2]
        return set(own), set(as_items(Encoding().items(as_values(own), 1).tolist()))

    (ours, around_ours), (theirs, around_theirs) = named(first), named(second)
    return bool(ours & theirs or ours & around_theirs or theirs & around_ours)


def overlap(first: Items, second: Items) -> bool:
    """Whether they are about the same host, or one is the other with more said."""
    return set(first) <= set(second) or set(second) <= set(first) or share_a_host(first, second)
