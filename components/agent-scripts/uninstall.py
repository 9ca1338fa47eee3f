"""Tells a stop after which another agent comes from one after which none does."""

from __future__ import annotations

import time
from os import environ as env
from typing import Any

from api import REQUEST_ERRORS, Api, log, status_of

RETRY_SECONDS = 3


def meets(labels: dict[str, str], expression: Any) -> bool:
    """Our DaemonSets use only In and NotIn."""
    return bool((labels.get(expression["key"]) in expression.get("values", [])) == (expression["operator"] == "In"))


def is_meant_for(daemon_set: Any, labels: dict[str, str]) -> bool:
    spec = daemon_set["spec"]["template"]["spec"]
    affinity = spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    terms = affinity["nodeSelectorTerms"] if affinity else [{}]
    return (
        "deletionTimestamp" not in daemon_set["metadata"]
        and spec.get("nodeSelector", {}).items() <= labels.items()
        and any(all(meets(labels, each) for each in term.get("matchExpressions", [])) for term in terms)
    )


def is_last_agent(api: Api, tries: int = 3) -> bool:
    """In doubt it is not: a node that shuts down, or a pod that is deleted by force, gets no answer."""
    try:
        path = f"/apis/apps/v1/namespaces/{env['POD_NAMESPACE']}/daemonsets"
        daemon_sets = api.get(path, {"labelSelector": "kubearmor-app=kubearmor"})["items"]
        labels = api.get(f"/api/v1/nodes/{env['NODE_NAME']}")["metadata"].get("labels", {})
    except REQUEST_ERRORS as error:
        log(f"cannot tell whether another agent will come: {error}")
        if status_of(error) != 403:
            return False
        # Its token is still good, and its role is gone, unless that is only being replaced.
        if tries == 1:
            return True
        time.sleep(RETRY_SECONDS)
        return is_last_agent(api, tries - 1)
    return not any(is_meant_for(each, labels) for each in daemon_sets)
