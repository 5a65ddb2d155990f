"""Reads I/O specifications and data associations, which become bindings."""

from collections.abc import Collection, Iterator, Mapping

from orvanta.expression import Expression
from orvanta.model.definition import Association, Binding, Lookup
from orvanta.model.document import Tag, unprefixed


def lookup(name: str, *, is_optional: bool = False) -> Lookup:
    return Lookup(name, "", frozenset({name}), is_optional=is_optional)


def item_name(item: Tag) -> str:
    return item.identifier("name", (item.get("name") or "").strip() or item.id)


class Data:
    """The data inputs and outputs of one node or process, by id."""

    def __init__(self, tag: Tag, visible: Mapping[str, str], own: Collection[str] = ()) -> None:
        self.own = own
        items = {
            item.id: item_name(item)
            for loop in tag.children("multiInstanceLoopCharacteristics")
            for item in loop.children("inputDataItem", "outputDataItem")
        }
        self.tag, self.visible = tag, {**visible, **items} if items else visible
        holders = [tag, *tag.children("ioSpecification")]
        self.inputs = {i.id: item_name(i) for h in holders for i in h.children("dataInput")}
        self.outputs = {o.id: item_name(o) for h in holders for o in h.children("dataOutput")}
        self.optional: set[str] = set()
        self.looped = {
            unprefixed(reference.text)
            for loop in tag.children("multiInstanceLoopCharacteristics")
            for reference in loop.children("loopDataInputRef", "loopDataOutputRef")
        }
        """The collections of a multi-instance, which belong to no single iteration."""
        for holder in holders:
            self._read_sets(
                holder, "inputSet", "dataInputRefs", "optionalInputRefs", "outputSetRefs"
            )
            self._read_sets(
                holder, "outputSet", "dataOutputRefs", "optionalOutputRefs", "inputSetRefs"
            )
        self.bindings, self.associations = list(self._bindings()), list(self._outgoing())

    def _read_sets(self, holder: Tag, name: str, *parts: str) -> None:
        sets = list(holder.children(name))
        if len(sets) > 1:
            sets[1].refuse("unsupported_element", f"has several <{name}>s; Orvanta takes one")
        for part in (part for found in sets for part in found.children(*parts)):
            if (text := part.text.strip()) and part.name.startswith("optional"):
                self.optional.add(text)

    def _bindings(self) -> Iterator[tuple[str, Binding]]:
        """Each input association, with the id of the data input that it fills."""
        for association, sources, target in self._associations("dataInputAssociation"):
            if target not in self.inputs and not _computes(association):
                continue  # modellers draw such an arrow to a placeholder, and it carries nothing
            names = [self._variable(association, source) for source in sources]
            for name, expression in self._assignments(association, self.inputs.get(target)):
                if expression is None and len(names) == 1:
                    expression = lookup(names[0], is_optional=target in self.optional)
                if expression is None:
                    association.refuse("invalid_binding", "needs one source or a transformation")
                else:
                    yield target, Binding(name, expression)

    def _outgoing(self) -> Iterator[tuple[str, Association]]:
        """Each output association, with the id of its first source."""
        for association, sources, target in self._associations("dataOutputAssociation"):
            if not (self.outputs.keys() & sources or _computes(association)):
                continue
            names = tuple(self.outputs.get(source, source) for source in sources)
            required = frozenset(
                self.outputs[key] for key in (self.outputs.keys() & sources) - self.optional
            )
            variable, is_local = self._variable(association, target), target in self.own
            for name, expression in self._assignments(association, variable):
                if expression is None and len(names) != 1:
                    association.refuse("invalid_binding", "needs one source or a transformation")
                is_sole = len(self.outputs.keys() - self.looped) == 1
                yield (
                    "".join(sources[:1]),
                    Association(names, name, expression, is_sole, required, is_local),
                )

    def _associations(self, name: str) -> Iterator[tuple[Tag, list[str], str]]:
        for association in self.tag.children(name):
            sources = [unprefixed(source.text) for source in association.children("sourceRef")]
            target = association.child("targetRef")
            yield association, sources, unprefixed(target.text if target else None)

    def _variable(self, association: Tag, reference: str) -> str:
        if reference not in self.visible and reference in self.tag.document.data_stores:
            problem = f'carries data to or from the data store "{reference}", which has no storage'
            hint = "bind a query, or tie the arrow to no data input or output"
            association.refuse("unsupported_element", f"{problem}; {hint}")
        elif reference not in self.visible:
            problem = (
                f'has a data association with "{reference}", which is no data object or property'
            )
            association.refuse("missing_reference", problem)
        return self.visible.get(reference, reference)

    def _assignments(
        self, association: Tag, target: str | None
    ) -> Iterator[tuple[str, Expression | None]]:
        assignments = list(association.children("assignment"))
        for assignment in assignments:
            source, to = assignment.child("from"), assignment.child("to")
            place = to.text.strip() if to else ""
            name = {**self.visible, **self.inputs}.get(place, place)
            if source is None or not (name.isidentifier() or name == target):
                assignment.refuse(
                    "invalid_binding", "needs an assignment from an expression to a name"
                )
            elif expression := source.formula("assignment"):
                yield name, expression
        transformation = association.child("transformation")
        if target is None and not assignments:
            association.refuse("missing_reference", "has a data association into no data input")
        elif target is not None and transformation is not None:
            if expression := transformation.formula("transformation"):
                yield target, expression
        elif target is not None and not assignments:
            yield target, None


def _computes(association: Tag) -> bool:
    return any(association.children("transformation", "assignment"))
