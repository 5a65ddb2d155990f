"""BPMN XML in, a frozen and validated graph out. Vendor dialects end here."""
