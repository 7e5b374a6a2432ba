//! `matrix inside`, in real sandboxes.
