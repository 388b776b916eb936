// Weir on Azure: a Flex Consumption function app, its store, its keys, API Management and alerts. See docs/guides/azure.md.

@description('Starts the name of every resource. Lower-case letters and digits, beginning with a letter.')
@minLength(2)
@maxLength(10)
param name string = 'weir'

param location string = resourceGroup().location

@allowed(['managed-redis', 'existing-redis', 'cosmos'])
param store string = 'managed-redis'

@description('The size of a new Azure Managed Redis.')
param redisSku string = 'Balanced_B0'

@description('For existing-redis: the resource id of an Azure Cache for Redis with Entra authentication on.')
param existingRedisId string = ''

@description('The resource id of an API Management service with a system-assigned identity. Empty creates one, with a sample API.')
param existingApimId string = ''

@description('The tier of a new API Management service.')
@allowed(['Consumption', 'Developer', 'BasicV2', 'StandardV2'])
param apimSku string = 'Consumption'

@description('Adds the sample API to an existing service too, so that deploy.sh can check the way through the gateway.')
param sampleApi bool = false

@description('With private, the store, the vault and the storage can be reached only from a new virtual network.')
@allowed(['public', 'private'])
param network string = 'public'

@description('The addresses of that network: a /24 or more.')
param addressPrefix string = '10.83.0.0/24'

@description('Whether the function app is private too. With auto, it is if a new gateway can join the network.')
@allowed(['auto', 'private', 'public'])
param appAccess string = 'auto'

@description('With entra, the gateway calls with its managed identity and people sign in to the dashboard.')
@allowed(['key', 'entra'])
param auth string = 'key'

@description('For entra: the client id of an app registration of your own. Without it, deploy.sh makes one.')
param existingEntraClientId string = ''

@description('API keys, comma-separated; API Management sends the first. Required the first time. Empty keeps those in the vault.')
@secure()
param apiKeys string = ''

@description('Admin keys, comma-separated. Required the first time. Empty keeps those in the vault.')
@secure()
param adminKeys string = ''

@description('The object id of a user, group or service principal that may read the keys.')
param operatorId string = ''

@description('Instances kept warm. With none, a cold start outlasts the timeout of the gateway. An update with no gap needs two.')
@minValue(0)
param alwaysReady int = 2

@description('Replaces instances a few at a time, and not all at once.')
param rollingUpdates bool = true

@minValue(1)
@maxValue(1000)
param maxInstances int = 40

@description('Checks that one instance takes at once, queued ones included, before another is started.')
@minValue(1)
@maxValue(1000)
param concurrency int = 100

@description('More app settings, such as WEIR_NAMESPACE.')
@secure()
#disable-next-line secure-parameter-default
param settings object = json(empty(savedSettings) ? '{}' : savedSettings)

@description('The name of the file of initial rules in the code that is deployed, if any. It tags the function app.')
param rulesFile string = ''

@description('Where alerts go. The first also publishes a new API Management service.')
param alertEmails string[] = []

param alertPhones { countryCode: string, number: string }[] = []

param alertWebhooks string[] = []

@description('Refusals in 5 minutes above which an alert fires.')
@minValue(1)
param refusalAlertThreshold int = 1000

@description('The most log data that is taken in a day, in GB.')
@minValue(1)
param dailyLogGb int = 1

// deploy.sh sets the rest.

@description('The settings of the last deployment, as JSON, by a reference to the vault.')
@secure()
param savedSettings string = ''

@description('False leaves public access on while a running Weir moves into the network.')
param closeNetwork bool = true

param entraClientId string = existingEntraClientId

@description('CLIENT_ID/PRINCIPAL_ID, once the gateway has the role check. Until then it sends a key: a token without the role would be cached for a day.')
param grantedGateway string = ''

@description('Whether to add a diagnostic to an existing service. It would replace one that the service has.')
param addGatewayDiagnostic bool = false

@description('The Application Insights that an existing service already logs to, if any.')
param gatewayInsightsId string = ''

var uniqueName = '${name}-${uniqueString(resourceGroup().id, name)}'
var storageName = 'weir${uniqueString(uniqueName)}'

// destroy.sh deletes what has this tag.
var tags = { weirDeployment: name }

// A scope is worked out even for a module that is not deployed, so both ids always have all their parts.
var redisId = split(empty(existingRedisId) ? resourceId('Microsoft.Cache/redis', 'existingRedisId-is-not-set') : existingRedisId, '/')
var apimId = split(empty(existingApimId) ? resourceId('Microsoft.ApiManagement/service', uniqueName) : existingApimId, '/')

var newGateway = empty(existingApimId)
var withSample = newGateway || sampleApi
var clientId = auth == 'entra' ? entraClientId : ''

var private = network == 'private'
var gatewayJoins = private && newGateway && contains(['Developer', 'StandardV2'], apimSku)
var privateApp = private && (newGateway ? gatewayJoins && appAccess != 'public' : appAccess == 'private')
var publicAccess = private && closeNetwork ? 'Disabled' : 'Enabled'

var storeEndpoints = {
  'managed-redis': { id: resourceId('Microsoft.Cache/redisEnterprise', uniqueName), group: 'redisEnterprise', zone: 'privatelink.redis.azure.net' }
  'existing-redis': { id: existingRedisId, group: 'redisCache', zone: 'privatelink.redis.cache.windows.net' }
  cosmos: { id: resourceId('Microsoft.DocumentDB/databaseAccounts', uniqueName), group: 'Sql', zone: 'privatelink.documents.azure.com' }
}

var dataEndpoints = [
  storeEndpoints[store]
  { id: resourceId('Microsoft.KeyVault/vaults', uniqueName), group: 'vault', zone: 'privatelink.vaultcore.azure.net' }
  { id: resourceId('Microsoft.Storage/storageAccounts', storageName), group: 'blob', zone: 'privatelink.blob.${environment().suffixes.storage}' }
]

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: uniqueName
  location: location
  tags: tags
}

module subnets 'modules/network.bicep' = if (private) {
  name: '${name}-network'
  params: { name: uniqueName, location: location, tags: tags, addressPrefix: addressPrefix, classicGateway: apimSku == 'Developer' }
}

module managedRedis 'modules/managed-redis.bicep' = if (store == 'managed-redis') {
  name: '${name}-managed-redis'
  params: { name: uniqueName, location: location, tags: tags, publicAccess: publicAccess, sku: redisSku, principalId: identity.properties.principalId }
}

module existingRedis 'modules/existing-redis.bicep' = if (store == 'existing-redis') {
  name: '${name}-existing-redis'
  scope: resourceGroup(redisId[2], redisId[4])
  params: { name: redisId[8], principalId: identity.properties.principalId }
}

module cosmos 'modules/cosmos.bicep' = if (store == 'cosmos') {
  name: '${name}-cosmos'
  params: { name: uniqueName, location: location, tags: tags, publicAccess: publicAccess, principalId: identity.properties.principalId }
}

module storage 'modules/storage.bicep' = {
  name: '${name}-storage'
  params: { name: storageName, location: location, tags: tags, publicAccess: publicAccess, identityName: identity.name }
}

module vault 'modules/vault.bicep' = {
  name: '${name}-vault'
  params: {
    name: uniqueName
    location: location
    tags: union(tags, { weir: name }) // by which deploy.sh finds it again
    publicAccess: publicAccess
    apiKeys: apiKeys
    adminKeys: adminKeys
    settings: settings
  }
}

// One at a time, since a subnet takes one change at once.
@batchSize(1)
module endpoints 'modules/private-endpoint.bicep' = [
  for target in dataEndpoints: if (private) {
    name: '${name}-endpoint-${target.group}'
    params: { networkName: uniqueName, location: location, tags: tags, target: target }
    dependsOn: [subnets, managedRedis, existingRedis, cosmos, vault, storage]
  }
]

module newApim 'modules/apim-service.bicep' = if (newGateway) {
  name: '${name}-apim-service'
  params: {
    name: uniqueName
    location: location
    tags: tags
    sku: apimSku
    publisherEmail: alertEmails[?0] ?? 'weir@example.com'
    subnetId: gatewayJoins ? subnets.outputs.gatewaySubnetId : ''
  }
}

module apim 'modules/apim-identity.bicep' = {
  name: '${name}-apim-identity'
  scope: resourceGroup(apimId[2], apimId[4])
  params: { name: apimId[8] }
  dependsOn: [newApim]
}

module monitoring 'modules/monitoring.bicep' = {
  name: '${name}-monitoring'
  params: { name: uniqueName, location: location, tags: tags, dailyGb: dailyLogGb, publishers: [identity.properties.principalId, apim.outputs.principalId] }
}

module gatewayLogging 'modules/apim-logging.bicep' = if (newGateway || addGatewayDiagnostic) {
  name: '${name}-apim-logging'
  scope: resourceGroup(apimId[2], apimId[4])
  params: { name: apimId[8], insightsId: monitoring.outputs.insightsId }
}

module alerts 'modules/alerts.bicep' = {
  name: '${name}-alerts'
  params: {
    name: name
    location: location
    tags: tags
    workspaceId: monitoring.outputs.workspaceId
    insightsId: monitoring.outputs.insightsId
    gatewayInsightsId: empty(gatewayInsightsId) ? monitoring.outputs.insightsId : gatewayInsightsId
    emails: alertEmails
    phones: alertPhones
    webhooks: alertWebhooks
    refusalThreshold: refusalAlertThreshold
  }
}

module keys 'modules/key-access.bicep' = {
  name: '${name}-key-access'
  params: {
    vaultName: vault.outputs.name
    appPrincipalId: identity.properties.principalId
    gatewayPrincipalId: apim.outputs.principalId
    operatorId: operatorId
  }
}

module app 'modules/function-app.bicep' = {
  name: '${name}-function-app'
  params: {
    name: uniqueName
    location: location
    tags: tags
    publicAccess: privateApp ? publicAccess : 'Enabled'
    subnetId: private ? subnets.outputs.appSubnetId : ''
    identityName: identity.name
    insightsName: monitoring.outputs.insightsName
    storageName: storageName
    packagesUrl: storage.outputs.packagesUrl
    rollingUpdates: rollingUpdates
    alwaysReady: alwaysReady
    maxInstances: maxInstances
    concurrency: concurrency
    storeUrl: store == 'cosmos' ? cosmos.outputs.url : store == 'existing-redis' ? existingRedis.outputs.url : managedRedis.outputs.url
    apiKeysUri: keys.outputs.apiKeysUri
    adminKeysUri: keys.outputs.adminKeysUri
    entraClientId: clientId
    settings: settings
    rulesFile: rulesFile
  }
  dependsOn: [endpoints]
}

// Also for an app that stays public, so that callers inside the network need not leave it.
module appEndpoint 'modules/private-endpoint.bicep' = if (private) {
  name: '${name}-endpoint-sites'
  params: {
    networkName: uniqueName
    location: location
    tags: tags
    target: { id: app.outputs.id, group: 'sites', zone: 'privatelink.azurewebsites.net' }
  }
}

var byToken = grantedGateway == '${clientId}/${apim.outputs.principalId}'

module fragments 'modules/apim-fragments.bicep' = {
  name: '${name}-apim-fragments'
  scope: resourceGroup(apimId[2], apimId[4])
  params: { name: apimId[8], weirUrl: app.outputs.url, keyUri: byToken ? '' : keys.outputs.gatewayKeyUri, audience: byToken ? clientId : '' }
}

module sample 'modules/apim-sample.bicep' = if (withSample) {
  name: '${name}-apim-sample'
  scope: resourceGroup(apimId[2], apimId[4])
  params: { name: apimId[8], weirUrl: app.outputs.url }
  dependsOn: [fragments]
}

output functionApp string = uniqueName
output functionAppId string = app.outputs.id
output privateApp bool = privateApp
output url string = app.outputs.url
output vault string = vault.outputs.name
output gatewayPrincipalId string = apim.outputs.principalId
output sampleUrl string = withSample ? sample.outputs.url : ''
output sampleSubscriptionId string = withSample ? sample.outputs.subscriptionId : ''
