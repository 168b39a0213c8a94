# From the top of the checkout: docker build -f deploy/Dockerfile -t fabricmon:0.2.0 .
FROM python:3.11-slim-trixie AS build
WORKDIR /src
COPY README.md pyproject.toml constraints.txt ./
COPY fabricmon fabricmon
COPY collectors collectors
COPY dashboards/fabricmon_dashboards dashboards/fabricmon_dashboards
RUN python -m venv /opt/fabricmon \
    && /opt/fabricmon/bin/pip install --no-cache-dir -c constraints.txt ".[gnmi,postgres]"

# Debian 12's ethtool cannot decode QSFP112 modules, and its mstlink does not know XDR.
FROM python:3.11-slim-trixie
# The tools are for the optics, LLDP and InfiniBand collectors. Debian lets only the group adm run
# lldpcli, as lldpd's user. Here anyone may run it, and the chart gives the socket's group by number.
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ethtool infiniband-diags libibumad3 lldpd mstflint tini \
    && rm -rf /var/lib/apt/lists/* \
    && chmod 755 /usr/sbin/lldpcli \
    && groupmod --gid 10002 _lldpd \
    && groupadd --gid 10001 fabricmon \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin fabricmon \
    && install -d -o fabricmon -g fabricmon /var/lib/fabricmon
COPY --from=build /opt/fabricmon /opt/fabricmon
ENV PATH=/opt/fabricmon/bin:$PATH STATE_DIRECTORY=/var/lib/fabricmon
USER 10001:10001
EXPOSE 9743
# tini passes signals on, and reaps what a timed-out tool leaves behind.
ENTRYPOINT ["tini", "--", "fabricmon"]
CMD ["run", "--config", "/etc/fabricmon/fabricmon.yaml"]
