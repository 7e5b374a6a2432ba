//! `matrix run --manual`, through real sandboxes.
