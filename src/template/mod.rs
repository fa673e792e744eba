//! YAML and JSON as nodes with positions, and the intrinsic functions.
