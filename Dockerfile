FROM python:3.13-slim

WORKDIR /build
COPY pyproject.toml README.md LICENSE ./
COPY streammahal streammahal
RUN pip install --no-cache-dir . && useradd --create-home --uid 10001 streammahal
# Compiles the kernels into the package, where any user can read them, for the builder's kind of processor.
RUN streammahal demo > /dev/null && streammahal demo web --report /tmp/report.html > /dev/null \
    && python -m streammahal.kafka.precompile && rm /tmp/report.html

USER 10001
WORKDIR /home/streammahal

ENTRYPOINT ["streammahal"]
CMD ["--help"]
