// One region's store, of whichever kind.
param kind string
param prefix string
param name string
param location string
param tags object
param publicAccess string
param redisSku string
param existingRedisId string
param principalId string

// A scope is worked out even for a module that is not deployed, so the id always has all its parts.
var redisId = split(empty(existingRedisId) ? resourceId('Microsoft.Cache/redis', 'existingRedisId-is-not-set') : existingRedisId, '/')

module managedRedis 'managed-redis.bicep' = if (kind == 'managed-redis') {
  name: '${prefix}-managed-redis'
  params: { name: name, location: location, tags: tags, publicAccess: publicAccess, sku: redisSku, principalId: principalId }
}

module existingRedis 'existing-redis.bicep' = if (kind == 'existing-redis') {
  name: '${prefix}-existing-redis'
  scope: resourceGroup(redisId[2], redisId[4])
  params: { name: redisId[8], principalId: principalId }
}

module cosmos 'cosmos.bicep' = if (kind == 'cosmos') {
  name: '${prefix}-cosmos'
  params: { name: name, location: location, tags: tags, publicAccess: publicAccess, principalId: principalId }
}

output url string = kind == 'cosmos' ? cosmos.outputs.url : kind == 'existing-redis' ? existingRedis.outputs.url : managedRedis.outputs.url
