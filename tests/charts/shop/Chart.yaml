apiVersion: v2
name: shop
version: 1.0.0
description: A chart for the tests, with a hook, a definition and a webhook.
