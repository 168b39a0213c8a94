"""Lists the formats of saved tool output that `fabricmon inspect` reads."""

from fabricmon.model.saved import SavedFormat
from fabricmon_collectors.ib_fabric import discovery
from fabricmon_collectors.prometheus import scrape
from fabricmon_collectors.saved import (
    ethtool,
    iblinkinfo,
    ibqueryerrors,
    ibstat,
    ibv_devinfo,
    mlnx_qos,
    mlxlink,
    perfquery,
    rdma,
)
from fabricmon_collectors.snmp import walks

FORMATS = [
    SavedFormat("ibnetdiscover", discovery.recognise, discovery.parse_saved),
    SavedFormat("iblinkinfo", iblinkinfo.recognise, iblinkinfo.parse),
    SavedFormat("ibqueryerrors", ibqueryerrors.recognise, ibqueryerrors.parse),
    SavedFormat("perfquery", perfquery.recognise, perfquery.parse),
    SavedFormat("ibstat", ibstat.recognise, ibstat.parse),
    SavedFormat("ibv_devinfo", ibv_devinfo.recognise, ibv_devinfo.parse),
    SavedFormat("ethtool -S", ethtool.recognise_statistics, ethtool.parse_statistics),
    SavedFormat("ethtool -m", ethtool.recognise_module, ethtool.parse_module),
    SavedFormat("rdma statistic", rdma.recognise, rdma.parse),
    SavedFormat("mlxlink", mlxlink.recognise, mlxlink.parse),
    SavedFormat("mlnx_qos", mlnx_qos.recognise, mlnx_qos.parse),
    SavedFormat("snmpwalk", walks.recognise, walks.parse_saved),
    SavedFormat("Prometheus scrape", scrape.recognise, scrape.parse),
]
