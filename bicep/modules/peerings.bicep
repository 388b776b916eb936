// Joins one region's network to each other's. Peering is not transitive, so no region depends on a third.
param name string
param others array

resource network 'Microsoft.Network/virtualNetworks@2023-11-01' existing = {
  name: name
}

@batchSize(1)
resource peerings 'Microsoft.Network/virtualNetworks/virtualNetworkPeerings@2023-11-01' = [
  for other in others: {
    parent: network
    name: other
    properties: { remoteVirtualNetwork: { id: resourceId('Microsoft.Network/virtualNetworks', other) }, allowVirtualNetworkAccess: true }
  }
]
