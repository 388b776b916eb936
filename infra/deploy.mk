.PHONY: package dist deploy-azure destroy-azure

PACK = go run ./infra/pack -version "$(VERSION)" -rules "$(RULES)"

package: ## Build the Functions and Lambda zips in dist/; RULES=FILE gives their initial rules
	$(PACK)

dist: ## Build the release archives, the serverless zips and their checksums in dist/; ONLY=NAME builds one
	$(PACK) -release -only "$(ONLY)"

deploy-azure: package ## Deploy to RESOURCE_GROUP; see docs/guides/azure.md
	bicep/deploy.sh dist/weir-azure.zip $(PARAMS)

destroy-azure: ## Delete that deployment and its data for good; ONLY_REGION=NAME deletes one region
	bicep/destroy.sh
