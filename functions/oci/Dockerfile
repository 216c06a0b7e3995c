# The build context is the folder that infra/function-builder stages. Nothing runs here, so a
# machine of either architecture builds for both.
ARG BASE=fnproject/python:3.12
FROM ${BASE}
COPY --chown=1000:1000 . /function
WORKDIR /function
ENV PYTHONPATH=/function
# The libraries are built for 3.12, and `python3` may be the system's older one.
ENTRYPOINT ["python3.12", "-m", "functions.oci"]
