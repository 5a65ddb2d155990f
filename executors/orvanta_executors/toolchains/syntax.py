"""Syntax trees from tree-sitter. A tree with errors proves nothing: its grammar may lag."""

from collections.abc import Iterable, Iterator

from tree_sitter import Language, Node, Parser


def parse(grammar: object, source: str) -> Node:
    return Parser(Language(grammar)).parse(source.encode(errors="replace")).root_node


def text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def field(node: Node, name: str) -> str:
    return text(node.child_by_field_name(name))


def children(node: Node | None) -> list[Node]:
    """The named children, without comments."""
    return [child for child in node.named_children if not child.is_extra] if node else []


def walk(root: Node) -> Iterator[Node]:
    """Every named node, in the order of the source."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(node.named_children))


def replace(source: str, changes: Iterable[tuple[Node, str]]) -> str:
    data = bytearray(source.encode(errors="replace"))
    for node, new in sorted(changes, key=lambda change: -change[0].start_byte):
        data[node.start_byte : node.end_byte] = new.encode()
    return data.decode()
