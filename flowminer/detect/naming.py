"""How patterns relate: which is the reply direction of which, and which are about the same hosts."""

from functools import lru_cache

from flowminer.schema.fields import DST_IP, DST_PORT, SRC_IP, SRC_PORT, Field, field_named
from flowminer.schema.filters import Filter, Range, parse_range
from flowminer.schema.patterns import Item, Items, as_pattern
from flowminer.schema.values import KEY_SHIFT, Form, form_of, prefix_length_of

_NARROW = {int(Form.IPV4): 20, int(Form.IPV6): 56}  # a prefix at least so long names somebody


def as_field(item: Item, field: Field) -> Item:
    return item._replace(tag=item.tag & (1 << KEY_SHIFT) - 1 | field.key << KEY_SHIFT, field=field.name)


def item_in(items: Items, field: Field) -> Item | None:
    return next((item for item in items if item.field == field.name), None)


def is_host(item: Item | None) -> bool:
    return item is not None and field_named(item.field).prefixes and not prefix_length_of(item.tag)


def is_narrow(item: Item) -> bool:
    """Whether it is a host or a narrow prefix."""
    return field_named(item.field).prefixes and (prefix_length_of(item.tag) or 255) >= _NARROW.get(form_of(item.tag), 0)


def most_specific(items: Items) -> Items:
    narrowest = {item.field: item for item in sorted(items, key=lambda item: prefix_length_of(item.tag) or 255)}
    return tuple(sorted(narrowest.values()))


@lru_cache(maxsize=1 << 12)
def replies(items: Items) -> Items | None:
    """The same traffic the other way, which may pass another exporter; None if the pattern is too broad to have one."""
    fields = [field_named(item.field) for item in items]
    if not any(f.opposite and (is_narrow(item) or not f.prefixes) for item, f in zip(items, fields, strict=True)):
        return None
    somebody = any(map(is_narrow, items))
    kept = (
        (item, f) for item, f in zip(items, fields, strict=True) if f.opposite or f.type == "protocol" or not somebody
    )
    return tuple(sorted(as_field(item, field_named(f.opposite)) if f.opposite else item for item, f in kept))


def both_ways(items: Items) -> list[Items]:
    back = replies(items)
    return [items] if back is None or back == items else [items, back]


def asks(items: Items) -> bool:
    """Whether its ports say that this is the direction of the requests."""
    source, destination = item_in(items, SRC_PORT), item_in(items, DST_PORT)
    return destination is not None and (source is None or destination.low <= source.low)


def _hosts(items: Items) -> list[Range]:
    return [
        parse_range(SRC_IP, item.text) for item in items if item.field in (SRC_IP.name, DST_IP.name) and is_narrow(item)
    ]


def share_a_host(first: Items, second: Items) -> bool:
    """Whether they name the same host or narrow prefix, or one a host in the other's, at either end."""
    return any(ours.meets(theirs) for ours in _hosts(first) for theirs in _hosts(second))


@lru_cache(maxsize=1 << 12)
def holds(wider: Items, narrower: Items) -> bool:
    return Filter.of(as_pattern(wider)).covers(as_pattern(narrower))


@lru_cache(maxsize=1 << 14)
def overlap(first: Items, second: Items) -> bool:
    """Whether they are about the same host, or one is the other with more said."""
    return holds(first, second) or holds(second, first) or share_a_host(first, second)
