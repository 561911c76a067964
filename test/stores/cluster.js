export * from '../rag/stores/cluster.js';
