"""The Price List API, for SageMaker training instances."""

from __future__ import annotations

import json

from stallwatch_sandbox.services.base import Json, Service, page

# On-demand US dollars an hour, as publicly reported for 2026. Other types and regions have no price here.
PRICES = {"ml.m5.large": 0.115, "ml.g5.2xlarge": 1.515, "ml.g6e.2xlarge": 2.80, "ml.p5.48xlarge": 63.296}


class Pricing(Service):
    def __init__(self) -> None:
        self._products: dict[tuple[str, str], Json] = {}
        for instance_type, price in PRICES.items():
            self.set_price(instance_type, price)

    def set_price(
        self,
        instance_type: str,
        hourly: float,
        region: str = "us-east-1",
        usage: str = "USE1-Train",
        currency: str = "USD",
    ) -> None:
        sku = f"{region}-{usage}-{instance_type}".upper().replace(".", "-")
        term, rate = f"{sku}.TERM", f"{sku}.TERM.RATE"
        attributes = {
            "servicecode": "AmazonSageMaker",
            "regionCode": region,
            "usagetype": f"{usage}:{instance_type}",
            "instanceName": instance_type,
        }
        dimension = {
            "rateCode": rate,
            "unit": "Hrs",
            "beginRange": "0",
            "endRange": "Inf",
            "appliesTo": [],
            "pricePerUnit": {currency: f"{hourly:.10f}"},
        }
        self._products[region, attributes["usagetype"]] = {
            "serviceCode": "AmazonSageMaker",
            "product": {"sku": sku, "productFamily": "ML Instance", "attributes": attributes},
            "terms": {"OnDemand": {term: {"sku": sku, "termAttributes": {}, "priceDimensions": {rate: dimension}}}},
        }

    def api_get_products(self, params: Json) -> Json:
        found = [
            json.dumps(product)
            for product in self._products.values()
            if product["serviceCode"] == params["ServiceCode"]
            and all(_passes(product["product"]["attributes"], rule) for rule in params.get("Filters", ()))
        ]
        listed = page(found, params.get("NextToken"), params.get("MaxResults", 100), "PriceList")
        return {"FormatVersion": "aws_v1", **listed}


def _passes(attributes: dict[str, str], rule: Json) -> bool:
    value = {name.lower(): value for name, value in attributes.items()}.get(rule["Field"].lower(), "").lower()
    wanted = rule["Value"].lower()
    among = value in wanted.split(",")
    outcomes = {"CONTAINS": wanted in value, "ANY_OF": among, "NONE_OF": not among}
    return bool(outcomes.get(rule["Type"], value == wanted))
