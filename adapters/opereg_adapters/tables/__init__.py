"""Tables of logs and of policies. `adapters` is the way in.

A file or frame becomes a `Sheet` (`sources`, `text`, `files`), its `columns` get their roles, and
`logs` builds the result from `episodes`, `features` and `actions`.
"""
