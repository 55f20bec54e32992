"""What a user asks for, each written once: `talk`, `speak`, `transcribe` and `enrol`.

A job is a function `(engine, request, caller)` that returns a `Stream` at once. The stream's events show
the work, and its `result` is a document or a voice. A front end only parses, calls a job and shows that.
"""
